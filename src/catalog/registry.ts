import { Gauge } from 'prom-client';
import type { Caller } from '../core/call.ts';
import { formatProblem, type Problem } from '../core/errors.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { Catalog } from './catalog.ts';
import type { SkillFolders } from './folders.ts';
import { EMPTY_RELEASE_STATE, type ReleaseState } from './release-state.ts';
import type { CatalogView } from './view.ts';

export interface RegistryOptions {
  folders: Pick<SkillFolders, 'current' | 'onChange'>;
  telemetry: Telemetry;
}

export function openRegistry(options: RegistryOptions): Registry {
  return new Registry(options);
}

/** Holds the current catalog, and swaps in a whole new one when the folders or the rollout state change. */
export class Registry {
  #catalog: Catalog;
  readonly #log: Telemetry['log'];
  readonly #listeners = new Set<() => void>();
  readonly #problemCount: Gauge<'severity'>;
  readonly #skillCount: Gauge;
  #logged = new Set<string>();

  constructor({ folders, telemetry: { log, metrics } }: RegistryOptions) {
    const registers = [metrics];
    this.#log = log;
    this.#problemCount = new Gauge({
      name: 'skillhost_load_problems',
      help: 'Problems found in skill files, as /v1/problems lists them',
      labelNames: ['severity'],
      registers,
    });
    this.#skillCount = new Gauge({ name: 'skillhost_skills', help: 'Skills on offer to callers', registers });
    this.#catalog = new Catalog(folders.current, EMPTY_RELEASE_STATE);
    this.#report();
    folders.onChange(() => this.#swap(this.#catalog.with({ found: folders.current })));
  }

  get catalog(): Catalog {
    return this.#catalog;
  }

  get problems(): readonly Problem[] {
    return this.#catalog.problems;
  }

  viewFor(caller: Caller): CatalogView {
    return this.#catalog.viewFor(caller);
  }

  apply(state: ReleaseState): void {
    this.#swap(this.#catalog.with({ state }));
  }

  /** Returns the way to take the listener back. */
  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  #swap(next: Catalog): void {
    next.view.inherit(this.#catalog.view.skills);
    this.#catalog = next;
    this.#report();
    for (const listener of this.#listeners) listener();
  }

  #report(): void {
    const errors = this.problems.filter(({ severity }) => severity === 'error');
    this.#problemCount.set({ severity: 'error' }, errors.length);
    this.#problemCount.set({ severity: 'warning' }, this.problems.length - errors.length);
    this.#skillCount.set(this.#catalog.view.skills.length);
    // A public collection can hold thousands of warnings, so only errors get a line each, and only once.
    for (const problem of errors)
      if (!this.#logged.has(formatProblem(problem))) this.#log.warn({ problem }, formatProblem(problem));
    this.#logged = new Set(errors.map(formatProblem));
    const counts = {
      skills: this.#catalog.view.skills.length,
      errors: errors.length,
      warnings: this.problems.length - errors.length,
    };
    this.#log.info(counts, 'catalog loaded');
  }
}
