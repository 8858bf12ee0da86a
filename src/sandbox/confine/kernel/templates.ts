import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { messageOf } from '../../../core/errors.ts';
import { builtFile, isWithin } from '../../../core/files.ts';
import type { LaunchOptions, Preload, TemplateOptions } from '../../launch.ts';
import { CALL_LIMITS } from '../../limits.ts';
import { memoryOf, processTree, proportionalMemoryBytes } from '../../proc.ts';
import { maxSkillTemplates, TEMPLATE_LIMITS } from '../limits.ts';
import type { SupervisorEvent } from '../supervisor-protocol.ts';
import type { Child, Children } from './children.ts';
import { socketPair } from './descriptors.ts';
import { trySyscall } from './libc.ts';
import type { SocketAccess } from './seccomp-filter.ts';
import type { Spawner } from './spawner.ts';
import { Template } from './template.ts';

interface SkillTemplate {
  /** Undefined if none of the imports can be preloaded. */
  ready: Promise<Template | undefined>;
  startedMs: number;
  usedMs: number;
  running?: Template;
}

/**
 * All Python templates. A base template holds only the interpreter and skillhost's own code, and every skill shares
 * it. A skill's template is a fork of that one: it first takes the skill's permissions, then imports its packages.
 */
export class Templates {
  readonly #children: Children;
  readonly #spawner: Spawner | undefined;
  readonly #report: (event: SupervisorEvent) => void;
  readonly #pids = new Set<number>();
  readonly #bases = new Map<string, Promise<Template>>();
  /** By `Preload.folder`, which identifies a program. */
  readonly #skills = new Map<string, SkillTemplate>();
  readonly #history = new LRUCache<string, 'launched' | 'refused'>({ max: TEMPLATE_LIMITS.remembered });

  /** Without `spawner`, nothing is confined. */
  constructor(children: Children, spawner: Spawner | undefined, report: (event: SupervisorEvent) => void) {
    this.#children = children;
    this.#spawner = spawner;
    this.#report = report;
  }

  async fork(launch: LaunchOptions, options: TemplateOptions): Promise<Child> {
    const base = await this.base(launch.command, options, launch);
    const own = options.preload && (await this.#skillTemplate(base, launch, options.preload));
    return (own ?? base).fork(launch);
  }

  /** Forks keep their template's seccomp filter, so each kind of socket access needs its own. */
  base(command: string, { env }: TemplateOptions, { sockets, unixSockets }: SocketAccess): Promise<Template> {
    const key = JSON.stringify([command, env, this.#spawner && [sockets, unixSockets]]);
    let base = this.#bases.get(key);
    if (base) return base;
    this.#bases.set(key, (base = this.#startBase(command, env, { sockets, unixSockets })));
    const forget = (): void => void this.#bases.delete(key);
    base.then(
      ({ process }) => process.exited.then(forget),
      (error) => {
        this.#notice(`Python workers start slowly, because their template failed: ${messageOf(error)}.`);
        setTimeout(forget, TEMPLATE_LIMITS.retryMs);
      },
    );
    return base;
  }

  async #startBase(command: string, env: LaunchOptions['env'], access: SocketAccess): Promise<Template> {
    // It runs no skill's code. Its forks may be granted any path, and can only narrow what it may access.
    const launch: LaunchOptions = {
      command,
      args: [builtFile('guest/python/template.py')],
      env,
      cwd: '/',
      read: [],
      write: ['/'],
      ...access,
      memoryBytes: Infinity,
      fileBytes: Infinity,
    };
    const template = this.#add(await (this.#spawner?.spawn(launch, 'template') ?? this.#spawn(launch)));
    await this.#statusOf(template);
    return template;
  }

  async #spawn({ command, args, env, cwd }: LaunchOptions): Promise<Child> {
    const { parent, child } = socketPair();
    try {
      const spawned = spawn(command, args, { env, cwd, stdio: ['ignore', 'ignore', 'ignore', child] });
      await once(spawned, 'spawn');
      spawned.once('exit', (code, signal) => this.#children.onExit(spawned.pid!, { code, signal }));
      return { process: this.#children.track(spawned.pid!), streams: [parent] };
    } catch (error) {
      closeSync(parent);
      throw error;
    } finally {
      closeSync(child);
    }
  }

  async #skillTemplate(
    base: Template,
    launch: LaunchOptions,
    preload: Preload,
  ): Promise<Template | undefined> {
    const { folder, eager, waitMs = Infinity } = preload;
    if (!isWithin(launch.cwd, folder)) return undefined;
    const nowMs = performance.now();
    let entry = this.#skills.get(folder);
    if (!entry) {
      const history = this.#history.get(folder);
      if (history === 'refused') return undefined;
      this.#history.set(folder, 'launched');
      if (!(eager || history) || !this.#makeRoom(nowMs)) return undefined;
      entry = this.#addSkillTemplate(base, launch, preload);
    }
    entry.usedMs = nowMs;
    if (entry.running) return entry.running;
    // A package may hang on import. A call must then start anyway, so that its timeout applies.
    const leftMs = entry.startedMs + Math.min(waitMs, TEMPLATE_LIMITS.waitMs) - nowMs;
    return Promise.race([entry.ready, delay(Math.max(0, leftMs), undefined)]);
  }

  #addSkillTemplate(base: Template, launch: LaunchOptions, preload: Preload): SkillTemplate {
    const { folder } = preload;
    const ready = this.#preload(base, launch, preload).catch((error) => {
      this.#notice(`The imports of ${namesOf(preload)} are not preloaded: ${messageOf(error)}.`);
      return undefined;
    });
    const entry: SkillTemplate = { ready, startedMs: performance.now(), usedMs: performance.now() };
    this.#skills.set(folder, entry);
    void ready.then(async (template) => {
      entry.running = template;
      if (template) await this.#endWhenIdle(template, entry);
      else this.#history.set(folder, 'refused');
      if (this.#skills.get(folder) === entry) this.#skills.delete(folder);
    });
    return entry;
  }

  /** If one of the imports cannot be preloaded, tries again with those before it. */
  async #preload(base: Template, launch: LaunchOptions, preload: Preload): Promise<Template | undefined> {
    const { imports, folder, eager } = preload;
    const own: LaunchOptions = {
      ...launch,
      env: { ...launch.env, HOME: folder, TMPDIR: folder },
      cwd: folder,
      write: launch.write.map((path) => (isWithin(path, folder) ? folder : path)),
    };
    const minImportMs = TEMPLATE_LIMITS.minImportMs[eager ? 'eager' : 'lazy'];
    const template = this.#add(await base.fork(own, { imports, minImportMs }));
    this.#enforceLimits(template, own).catch(() => template.process.kill());
    const status = await this.#statusOf(template);
    if (status === 'ready') return template;
    const [, count, reason] = /^(\d+) (.*)/.exec(status) ?? [];
    if (reason) this.#notice(`A Python import is repeated in each process, because ${reason}.`);
    const safe = imports.slice(0, Math.min(Number(count ?? 0), imports.length - 1));
    return safe.length > 0 ? this.#preload(base, launch, { ...preload, imports: safe }) : undefined;
  }

  /** Kills the template unless it is ready. */
  async #statusOf(template: Template): Promise<string> {
    let status: string | undefined;
    try {
      return (status = await template.status);
    } finally {
      if (status === 'ready') template.prepareSpares(1);
      else template.process.kill();
    }
  }

  /** A skill's packages are under the limits of its workers here too. */
  async #enforceLimits(template: Template, { memoryBytes, cwd }: LaunchOptions): Promise<void> {
    const { pid } = template.process;
    let isImporting = true;
    void Promise.allSettled([template.status]).then(() => (isImporting = false));
    while (template.isRunning) {
      // It is no subreaper, so the processes that it abandons become the supervisor's children.
      const group = [pid, ...this.#children.orphans]
        .flatMap((root) => processTree(root, CALL_LIMITS.processes, 'main'))
        .filter((member) => trySyscall('getpgid', member) === pid);
      const maxProcesses = isImporting ? CALL_LIMITS.processes : 1 + 2 * template.pendingForks;
      const usedBytes = isImporting
        ? group.reduce((bytes, member) => bytes + proportionalMemoryBytes(member), 0)
        : memoryOf(pid).anonymousBytes;
      if (new Set(group).size > maxProcesses || usedBytes > memoryBytes) {
        this.#history.set(cwd, 'refused');
        return template.process.kill();
      }
      await delay(isImporting ? TEMPLATE_LIMITS.pollImportingMs : TEMPLATE_LIMITS.pollIdleMs);
    }
  }

  async #endWhenIdle({ process }: Template, entry: SkillTemplate): Promise<void> {
    const { idleMs } = TEMPLATE_LIMITS;
    const timer = setInterval(() => performance.now() - entry.usedMs > idleMs && process.kill(), idleMs / 10);
    await process.exited;
    clearInterval(timer);
  }

  /** At the cap, a template that is in use stays. Otherwise many skills would keep replacing each other's. */
  #makeRoom(nowMs: number): boolean {
    if (this.#skills.size < maxSkillTemplates()) return true;
    const [oldest] = [...this.#skills]
      .filter(([, { running, usedMs }]) => running && nowMs - usedMs > TEMPLATE_LIMITS.evictableMs)
      .sort(([, a], [, b]) => a.usedMs - b.usedMs);
    oldest?.[1].running?.process.kill();
    return oldest !== undefined && this.#skills.delete(oldest[0]);
  }

  #add(child: Child): Template {
    const { pid, exited } = child.process;
    const reportPids = (): void => this.#report({ type: 'templates', pids: [...this.#pids] });
    this.#pids.add(pid);
    reportPids();
    void exited.then(() => {
      this.#pids.delete(pid);
      reportPids();
    });
    return new Template(child, this.#children, this.#spawner?.abi);
  }

  #notice(message: string): void {
    this.#report({ type: 'notice', message });
  }
}

function namesOf({ imports }: Preload): string {
  return [...new Set(imports.map(([module]) => module))].join(', ');
}
