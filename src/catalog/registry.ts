import { Gauge } from 'prom-client';
import type { Caller } from '../core/call.ts';
import { formatProblem, type Problem } from '../core/errors.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { Catalog } from './catalog.ts';
import type { SkillFolders } from './folders.ts';
import { EMPTY_RELEASE_STATE, type ReleaseState } from './release-state.ts';
import type { CatalogView } from './view.ts';

/** Holds the current catalog, and replaces it atomically when the folders or the release state change. */
export class Registry {
  #catalog: Catalog;
  readonly #log: Telemetry['log'];
  readonly #listeners = new Set<() => void>();
  readonly #problemCount: Gauge<'severity'>;
  readonly #skillCount: Gauge;
  #loggedErrors = new Set<string>();

  constructor(folders: Pick<SkillFolders, 'current' | 'onChange'>, { log, metrics }: Telemetry) {
    const registers = [metrics];
    this.#log = log;
    this.#problemCount = new Gauge({
      name: 'skillhost_load_problems',
      help: 'Problems found in skill files, as listed by /v1/problems',
      labelNames: ['severity'],
      registers,
    });
    this.#skillCount = new Gauge({
      name: 'skillhost_skills',
      help: 'Skills available to callers',
      registers,
    });
    this.#catalog = new Catalog(folders.current, EMPTY_RELEASE_STATE);
    this.#report();
    folders.onChange(() => this.#replace(this.#catalog.with({ folders: folders.current })));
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
    this.#replace(this.#catalog.with({ state }));
  }

  /** Returns an unsubscribe function. */
  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  #replace(next: Catalog): void {
    next.view.reuseSkillList(this.#catalog.view.skills);
    this.#catalog = next;
    this.#report();
    for (const listener of this.#listeners) listener();
  }

  #report(): void {
    const errors = this.problems.filter(({ severity }) => severity === 'error');
    const counts = {
      skills: this.#catalog.view.skills.length,
      errors: errors.length,
      warnings: this.problems.length - errors.length,
    };
    this.#skillCount.set(counts.skills);
    this.#problemCount.set({ severity: 'error' }, counts.errors);
    this.#problemCount.set({ severity: 'warning' }, counts.warnings);
    // A public collection can have thousands of warnings, so only errors are logged, each one once.
    for (const problem of errors)
      if (!this.#loggedErrors.has(formatProblem(problem)))
        this.#log.warn({ problem }, formatProblem(problem));
    this.#loggedErrors = new Set(errors.map(formatProblem));
    this.#log.info(counts, 'catalog loaded');
  }
}
