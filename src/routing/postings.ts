import { forEachInSlices } from '../core/pace.ts';
import type { Term } from './language/words.ts';
import { FULL_WEIGHT, type Profile } from './profile.ts';

/** An inverted index: for each term, the skills that have it. */
export class Postings {
  readonly #slots: Map<Term, number>;
  /** Where each slot's entries begin; the next slot's start is their end. */
  readonly #starts: Uint32Array;
  /** A skill's position in the upper 24 bits and the term's weight in the lower 8. */
  readonly #entries: Uint32Array;

  private constructor(slots: Map<Term, number>, starts: Uint32Array, entries: Uint32Array) {
    this.#slots = slots;
    this.#starts = starts;
    this.#entries = entries;
  }

  static async build(profiles: readonly Profile[]): Promise<Postings> {
    const slots = new Map<Term, number>();
    const counts: number[] = [];
    await forEachInSlices(profiles, ({ terms }) => {
      for (const term of terms) {
        const slot = slots.get(term);
        if (slot === undefined) slots.set(term, counts.push(1) - 1);
        else counts[slot]!++;
      }
    });
    const starts = new Uint32Array(counts.length + 1);
    counts.forEach((count, slot) => (starts[slot + 1] = starts[slot]! + count));
    const entries = new Uint32Array(starts[counts.length]!);
    const next = starts.slice();
    await forEachInSlices(profiles, ({ terms, weights }, skill) => {
      terms.forEach((term, at) => (entries[next[slots.get(term)!]!++] = (skill << 8) | weights[at]!));
    });
    return new Postings(slots, starts, entries);
  }

  /** How many skills have the term. */
  count(term: Term): number {
    const slot = this.#slots.get(term);
    return slot === undefined ? 0 : this.#starts[slot + 1]! - this.#starts[slot]!;
  }

  /** Adds `worth`, times the term's weight in each skill that has it, to that skill's score. */
  credit(term: Term, worth: number, scores: Float32Array): void {
    const slot = this.#slots.get(term);
    if (slot === undefined) return;
    const entries = this.#entries;
    const unit = worth / FULL_WEIGHT;
    for (let at = this.#starts[slot]!, end = this.#starts[slot + 1]!; at < end; at++)
      scores[entries[at]! >>> 8]! += unit * (entries[at]! & 0xff);
  }
}
