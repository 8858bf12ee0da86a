import { createContext, Script, type Context } from 'node:vm';

export const OUT_OF_TIME = Symbol('out of time');

const RUN = new Script('work()');
let context: Context | undefined;

/** Runs synchronous `work`, and stops it, even inside a regular expression, once it has computed for `limitMs`. */
export function withinTime<T>(limitMs: number, work: () => T): T | typeof OUT_OF_TIME {
  const sandbox = (context ??= createContext({}));
  const before = process.cpuUsage();
  sandbox.work = work;
  try {
    // The timeout is by the wall clock. Work that a busy machine kept waiting gets another turn.
    for (let timeout = Math.ceil(limitMs); ; timeout *= 2) {
      try {
        return RUN.runInContext(sandbox, { timeout }) as T;
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
        if (process.cpuUsage(before).user / 1000 >= limitMs * 0.8) return OUT_OF_TIME;
      }
    }
  } finally {
    sandbox.work = undefined;
  }
}
