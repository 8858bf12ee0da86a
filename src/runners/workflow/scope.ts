import type { Json, JsonObject } from '../../core/json.ts';

/** What a template can draw on. */
export interface Scope {
  readonly request: Json;
  readonly context: JsonObject;
  /** By step id. A step that was skipped has no entry. */
  readonly outputs: ReadonlyMap<string, Json>;
  readonly item?: Json;
  readonly index?: number;
}
