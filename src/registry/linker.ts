import type { Problem } from '../core/problem.ts';
import type { Skill } from '../skill/definition.ts';
import { linkWorkflow } from '../skill/workflow/link.ts';
import { LINKS_PER_WORKFLOW } from './limits.ts';

export interface Linked {
  skill?: Skill;
  problems: Problem[];
}

/** Links workflows, and gives the very same result for as long as the skills that they use are the same. */
export class Linker {
  readonly #results = new WeakMap<Skill, { used: [string, Skill | undefined][]; linked: Linked }[]>();

  link(workflow: Skill, resolve: (ref: string) => Skill | undefined): Linked {
    const results = this.#results.get(workflow) ?? [];
    const known = results.find(({ used }) => used.every(([ref, skill]) => resolve(ref) === skill));
    if (known) return known.linked;
    const used = new Map<string, Skill | undefined>();
    const linked = linkWorkflow(workflow, (ref) => used.set(ref, resolve(ref)).get(ref));
    this.#results.set(workflow, [{ used: [...used], linked }, ...results].slice(0, LINKS_PER_WORKFLOW));
    return linked;
  }
}
