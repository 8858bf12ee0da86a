import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import pino from 'pino';
import { Registry } from 'prom-client';
import { inject } from 'vitest';
import { Call, type CallOptions, LOCAL_CALLER } from '../../src/core/call.ts';
import { Failure } from '../../src/core/errors.ts';
import { SKILL_KINDS } from '../../src/kinds/kinds.ts';
import { openSandbox, type SandboxOptions } from '../../src/sandbox/sandbox.ts';
import type { Task } from '../../src/sandbox/task.ts';
import { loadSkill } from '../../src/skill/load.ts';
import type { Skill } from '../../src/skill/skill.ts';
import { codeSkill, type Files, tempFolder, writeFiles } from '../support/files.ts';

export type Harness = Awaited<ReturnType<typeof openHarness>>;

export interface RunOptions extends Partial<Task>, Partial<CallOptions> {
  timeoutMs?: number;
}

/** Pools scale to this many cores on every machine, so that tests do not depend on the real number. */
export const CORES = 2;

export const onLinux = process.platform === 'linux';

/** A real sandbox with real workers, without the pipeline above it. */
export async function openHarness({ env, dataDir = tempFolder(), ...options }: Partial<SandboxOptions> = {}) {
  const logs: any[] = [];
  const metrics = new Registry();
  const log = pino({ level: 'debug' }, { write: (line) => void logs.push(JSON.parse(line)) });
  const sandbox = await openSandbox({
    dataDir,
    confine: inject('canConfine'),
    env: { PATH: process.env.PATH, HOME: process.env.HOME, ...env },
    telemetry: { log, metrics },
    cores: CORES,
    ...options,
  });
  let count = 0;

  /** Resolves to the task's result, or to `{failure}`. */
  async function run(skill: Skill, input: any = {}, options: RunOptions = {}): Promise<any> {
    const call = options.call ?? new Call({ caller: LOCAL_CALLER, ...options });
    call.setTimeout(options.timeoutMs ?? 50_000);
    const serve = () => Promise.reject(new Failure('PERMISSION_DENIED', 'Not in this test.'));
    try {
      return await sandbox.run({ role: 'handler', serve, ...options, call, skill, input });
    } catch (failure) {
      return { failure };
    } finally {
      call.finish();
    }
  }

  async function load(files: Files): Promise<Skill> {
    const { skill, problems } = await loadSkill(writeFiles(tempFolder(), files), { kinds: SKILL_KINDS });
    if (!skill) throw new Error(JSON.stringify(problems));
    return skill;
  }

  return {
    sandbox,
    dataDir,
    logs,
    run,
    load,
    /** Loads a skill from its handler's source, extra manifest YAML and extra files. */
    skill: (code: string, manifest = '', files: Files = {}) =>
      load({ ...codeSkill(`skill${++count}`, code, manifest, '.'), ...files }),
    /** Returns the handler's data, and throws on failure. */
    async data(skill: Skill, input: any = {}, options: RunOptions = {}): Promise<any> {
      const { data, failure } = await run(skill, input, options);
      if (failure) throw new Error(`${failure.code}: ${failure.message}\n${failure.detail}`);
      return data;
    },
    async metric(name: string, labels: Record<string, string> = {}): Promise<number> {
      const { values } = await metrics.getSingleMetric(name)!.get();
      return values
        .filter((sample) => Object.entries(labels).every(([key, value]) => sample.labels[key] === value))
        .reduce((sum, sample) => sum + sample.value, 0);
    },
    runFolderEntries: () => readdirSync(join(dataDir, 'run'), { recursive: true }) as string[],
    close: () => sandbox.close(),
  };
}

export function newCall(options: Partial<CallOptions> = {}): Call {
  return new Call({ caller: LOCAL_CALLER, ...options });
}

/** A call, and a promise that resolves when its handler calls `ctx.progress`. */
export function callWithProgress(): { call: Call; reported: Promise<string | undefined> } {
  let onEvent: CallOptions['onEvent'];
  const reported = new Promise<string | undefined>((resolve) => {
    onEvent = (event) => event.type === 'progress' && resolve(event.message);
  });
  return { call: newCall({ onEvent }), reported };
}

export function times<T>(count: number, make: (index: number) => Promise<T>): Promise<T[]> {
  return Promise.all(Array.from({ length: count }, (_, index) => make(index)));
}

/** A zombie counts as dead, because a container may have no init process to reap it. */
export function isAlive(pid: number): boolean {
  try {
    process.kill(pid, 0);
    return !onLinux || !readFileSync(`/proc/${pid}/stat`, 'utf8').includes(') Z');
  } catch {
    return false;
  }
}
