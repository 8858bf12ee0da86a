import type { Call } from '../core/call.ts';
import type { Json } from '../core/json.ts';
import type { CallFile } from '../core/outcome.ts';
import type { Skill } from '../skill/skill.ts';

/** One run of a skill's code in a worker. */
export interface Task {
  call: Call;
  skill: Skill;
  /** `validator` takes `{output, input}` and returns a list of problems; `script` runs an Agent Skills script. */
  role: 'handler' | 'validator' | 'script' | 'mcp';
  input: Json;
  /** Written to the request folder before the code runs. */
  files?: readonly CallFile[];
  /** Handles the code's requests to the host. Throws a `Failure`, which the code receives as a `SkillError`. */
  serve(request: HostRequest): Promise<Json>;
}

export type HostRequest =
  | { type: 'fetch'; request: FetchRequest }
  | { type: 'invoke'; ref: string; input: Json }
  | { type: 'model'; messages: Json }
  | { type: 'debug'; output: string };

export type FetchRequest = {
  url: string;
  method: string;
  headers: [string, string][];
  body?: Buffer;
  redirect?: 'follow' | 'manual' | 'error';
};
export type FetchResponse = { url: string; status: number; headers: [string, string][]; body: Buffer };

export interface TaskResult {
  data: Json;
  /** The result of the handler's `summarize` function. */
  summary?: Json;
  /** A returned wrapper's `raw_output`, masked and shortened. It is only for the log. */
  rawOutput?: string;
  /** The files passed to `ctx.keep`. */
  outputFiles?: CallFile[];
}
