import { isUtf8 } from 'node:buffer';
import { buffer } from 'node:stream/consumers';
import type { Call } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { isJsonObject, type Json } from '../core/json.ts';
import type { Outcome } from '../core/outcome.ts';
import type { Dispatcher } from '../jobs/dispatcher.ts';
import { isFinished, isJob, type Job } from '../jobs/job.ts';
import type { CatalogView } from '../registry/view.ts';
import type { Skill } from '../skill/definition.ts';
import { valueAt } from '../skill/schema/pointer.ts';
import { isTrimmed } from '../skill/schema/trim.ts';
import { quote } from '../skill/schema/values.ts';
import type { KeptFiles } from '../store/kept-files.ts';
import { errorAnswer, howToCall, jobAnswer, withFiles, type Answer } from './answer.ts';
import { nameOf } from './built-ins.ts';
import { TOOL_LIMITS } from './limits.ts';
import { pageOf } from './page.ts';

export interface ResultParts {
  dispatcher: Pick<Dispatcher, 'submit' | 'get' | 'cancel' | 'remember'>;
  keptFiles: Pick<KeptFiles, 'open'>;
  /** What links begin with: the public URL, or ''. */
  baseUrl: string;
}

export interface ResultQuery {
  id: string;
  path?: string;
  file?: string;
  offset?: number;
}

/** Puts outcomes into the short form that a model reads, and serves what that form leaves out. */
export class Results {
  constructor(private readonly parts: ResultParts) {}

  /** `call` is needed for an outcome that is not stored yet. */
  async answer(view: CatalogView, done: Outcome | Job, skill?: Skill, call?: Call): Promise<Answer> {
    if (isJob(done) && !isFinished(done)) return jobAnswer(done, nameOf(view, 'get_result'));
    if (!done.success) return errorAnswer(done.error);
    const { id, data, model_output: short = data } = done;
    let shown = short;
    // Instructions that stop half way are worse than long ones.
    if (
      isTrimmed(short) &&
      skill?.implementation.kind === 'script' &&
      isJsonObject(data) &&
      'instructions' in data
    )
      shown = data;
    else if (isTrimmed(short)) {
      const isStored =
        isJob(done) || (call !== undefined && (await this.parts.dispatcher.remember(call, done)));
      const otherwise = skill && !view.hasEffects(skill) ? ASK_FOR_LESS : DO_NOT_REPEAT;
      shown = isStored
        ? { ...short, note: this.#wayToRest(view, id, otherwise), id }
        : { ...short, note: `This result was trimmed, and is not stored. For the rest, ${otherwise}.` };
    }
    return { kind: 'result', shown: withFiles(shown, done), outcome: done, skill };
  }

  /** The work of `get_result`. */
  async fetch(view: CatalogView, call: Call, { id, path, file, offset }: ResultQuery): Promise<Answer> {
    if (file) {
      const { size, parts } = await this.parts.keptFiles.open(id, file, call.caller);
      if (size > TOOL_LIMITS.readFileBytes) throw tooLargeToRead(file);
      return { kind: 'result', shown: pageOf(textOfFile(file, await buffer(parts)), offset ?? 0) };
    }
    const waiting = { waitMs: TOOL_LIMITS.resultWaitMs, signal: call.signal };
    const job = await this.parts.dispatcher.get(id, call.caller, waiting);
    if (!isFinished(job) || !job.success || (path === undefined && offset === undefined))
      return this.answer(view, job);
    return { kind: 'result', shown: pageOf(partAt(job.data, path ?? ''), offset ?? 0) };
  }

  /** Which tools the model was offered is not known here, so the note holds with `get_result` and without. */
  #wayToRest(view: CatalogView, id: string, otherwise: string): string {
    const tool = howToCall(nameOf(view, 'get_result'), { id, path: '', offset: 0 });
    return (
      `This result was trimmed. Read the rest with ${tool}, where path is a JSON Pointer into result. ` +
      `If you have neither tool, ${otherwise}. ` +
      `A program gets the whole from GET ${this.parts.baseUrl}/v1/invocations/${id}`
    );
  }
}

const ASK_FOR_LESS = 'call again and ask for less';
const DO_NOT_REPEAT =
  'do not repeat the call, which may have effects: tell the user that you saw only a part';

export function textOfFile(path: string, content: Buffer): string {
  if (content.length > TOOL_LIMITS.readFileBytes) throw tooLargeToRead(path);
  if (!isUtf8(content))
    throw new Failure('INVALID_PARAMS', `${quote(path)} is not a text file.`, { action: 'try_another_way' });
  return content.toString();
}

function tooLargeToRead(path: string): Failure {
  return new Failure(
    'TOO_LARGE',
    `${quote(path)} is over the ${TOOL_LIMITS.readFileBytes} bytes that a tool reads.`,
  );
}

function partAt(data: Json, path: string): Json {
  const part = valueAt(data, path === '/' ? '' : path.replace(/^(?=[^/])/, '/'));
  if (part === undefined)
    throw new Failure('INVALID_PARAMS', `The result has nothing at the path ${quote(path)}.`);
  return part;
}
