import type { CatalogView } from '../catalog/view.ts';
import { type Arguments, argumentsText } from '../core/arguments.ts';
import { Call, type Caller, type CallOptions, type Secrets } from '../core/call.ts';
import type { Failure } from '../core/errors.ts';
import { type JsonObject, parseJson, stringifyJson } from '../core/json.ts';
import type { CallFile, Outcome, Repair } from '../core/outcome.ts';
import { prepareInput } from '../schema/validate.ts';
import type { Skill } from '../skill/skill.ts';

/**
 * A call that has been resolved, authorized, repaired and validated: everything needed to run it, now or later.
 * It is plain data. The timer and the cancellation state of a particular run are in its `Call`.
 */
export interface PreparedCall extends CallOrigin {
  /** The version to run, and the immutable catalog that fixes the versions of the skills that it calls. */
  readonly skill: Skill;
  readonly catalog: CatalogView;
  /** Valid, with defaults applied. */
  readonly input: JsonObject;
  readonly repairs: Repair[];
  readonly files: readonly CallFile[];
  /** The id of an earlier call whose output files have yet to be loaded and merged into `files`. */
  readonly filesFrom?: string;
  /** The original arguments. They are not used to run the call, only to journal it or try another version. */
  readonly arguments: Arguments;
}

/** What a call inherits from the request that made it. */
interface CallOrigin {
  readonly caller: Caller;
  readonly context: JsonObject;
  /** `serializeCall` leaves them out. */
  readonly secrets?: Secrets;
  readonly sessionId?: string;
  readonly traceparent?: string;
  /** False if a skill with `record: false` can see the input. The call must then never be stored. */
  readonly recorded: boolean;
}

export function originOf({
  caller,
  context,
  secrets,
  sessionId,
  traceparent,
  recorded,
}: CallOrigin): CallOrigin {
  return { caller, context, secrets, sessionId, traceparent, recorded };
}

/** A call as it arrives, before it is prepared. */
export interface InvokeRequest {
  call: Call;
  /** A skill reference, or the exact version to run (for a test, a shadow run or a replay). */
  target: string | Skill;
  arguments: Arguments;
  files?: readonly CallFile[];
  /** The id of an earlier call by the same caller, whose output files become input files. */
  filesFrom?: string;
  /** Defaults to the catalog that the caller currently sees. */
  catalog?: CatalogView;
}

/** Called with every outcome, including those of child calls and rejected calls. Must be fast and not throw. */
export type Observer = (finished: FinishedCall) => void;

export interface FinishedCall {
  request: InvokeRequest;
  /** Undefined if the call failed before it was prepared, or a test stub answered it. */
  prepared?: PreparedCall;
  skill: Skill | undefined;
  outcome: Outcome;
  failure: Failure | undefined;
}

/** Creates a new `Call` with the caller, context, session and trace of a prepared call. */
export function callFor(
  origin: CallOrigin,
  options: Pick<CallOptions, 'id' | 'purpose' | 'effectsAllowed' | 'onEvent'>,
): Call {
  const call = new Call({ ...originOf(origin), ...options });
  call.recorded = origin.recorded;
  return call;
}

/** The stored JSON form of a `PreparedCall`. Its versions and file contents are stored separately. */
interface SerializedCall {
  call: Pick<PreparedCall, 'caller' | 'context' | 'sessionId' | 'traceparent'>;
  /** Missing from calls stored in data format 1, which kept only the original arguments. */
  validated?: Pick<PreparedCall, 'input' | 'repairs'>;
  arguments: string;
  files: StoredFile[];
}

interface StoredFile {
  path: string;
  size: number;
}

/** Serializes a call whose `filesFrom` has been loaded. The caller stores the versions and the file contents. */
export function serializeCall(prepared: PreparedCall): string {
  const { caller, context, sessionId, traceparent, input, repairs, files } = prepared;
  return stringifyJson({
    call: { caller, context, sessionId, traceparent },
    validated: { input, repairs },
    arguments: argumentsText(prepared.arguments),
    files: files.map(({ path, content }) => ({ path, size: content.length })),
  } satisfies SerializedCall);
}

/** The inverse of `serializeCall`. It does not repair or validate the input again. */
export async function deserializeCall(
  text: string,
  { skill, catalog }: Pick<PreparedCall, 'skill' | 'catalog'>,
  readFiles: (files: StoredFile[]) => Promise<CallFile[]>,
): Promise<PreparedCall> {
  const stored = parseJson(text, Infinity) as unknown as SerializedCall;
  const original = { source: 'text', text: stored.arguments } as const;
  const { input, repairs } = stored.validated ?? prepareInput(skill, original);
  const files = await readFiles(stored.files);
  return { skill, catalog, input, repairs, files, ...stored.call, recorded: true, arguments: original };
}
