import type { Call } from '../core/call.ts';
import type { Json } from '../core/json.ts';
import type { CallFile } from '../core/outcome.ts';
import type { Skill } from '../skill/skill.ts';

/** One piece of a skill's code to run in a worker. */
export interface Task {
  call: Call;
  skill: Skill;
  /** `validator` takes `{output, input}` and gives a list of problems; `script` runs an Agent Skills script. */
  role: 'handler' | 'validator' | 'script';
  input: Json;
  /** Put into the request folder first. */
  files?: readonly CallFile[];
  /** Serves what the code asks of the host. Throws a `Failure`, which the code sees as a `SkillError`. */
  serve(request: HostRequest): Promise<Json>;
}

export type HostRequest =
  | { type: 'fetch'; request: FetchRequest }
  | { type: 'invoke'; ref: string; input: Json }
  | { type: 'model'; messages: Json };

/** Bodies are base64. */
export type FetchRequest = {
  url: string;
  method: string;
  headers: [string, string][];
  body?: string;
  redirect?: 'follow' | 'manual' | 'error';
};
export type FetchResponse = { url: string; status: number; headers: [string, string][]; body: string };

export interface TaskResult {
  data: Json;
  /** What the handler's `summarize` made of it. */
  summary?: Json;
  /** What `ctx.keep` named. */
  outputFiles?: CallFile[];
}
