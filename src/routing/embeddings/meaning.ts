import { Failure } from '../../core/errors.ts';
import { forEachInSlices } from '../../core/pace.ts';
import type { Routable } from '../fields.ts';
import { EMBEDDING_LIMITS } from '../limits.ts';
import { clip, SkillVectors, type EmbeddingOptions } from './skill-vectors.ts';
import { Vector } from './vector.ts';

/** Compares a request with skills by their embeddings. */
export class Meaning {
  readonly #options: EmbeddingOptions;
  readonly #vectors: SkillVectors;
  #pausedUntil = 0;

  constructor(options: EmbeddingOptions) {
    this.#options = options;
    this.#vectors = new SkillVectors(options);
  }

  /** Each skill's nearness to the request, from 0 to 1. Throws a `Failure` that says why it cannot be told. */
  async closeness(skills: readonly Routable[], request: string): Promise<Float32Array> {
    const patience = AbortSignal.timeout(EMBEDDING_LIMITS.waitMs);
    const asked = await this.#embedRequest(request, patience);
    const vectors = await this.#vectors.of(skills, asked.values.length, patience).catch((error: unknown) => {
      throw patience.aborted
        ? new Failure('UNAVAILABLE', "The skills' vectors are still being made.")
        : error;
    });
    const cosines = new Float32Array(skills.length);
    await forEachInSlices(vectors, (vector, skill) => (cosines[skill] = vector.cosine(asked)));
    // Unrelated texts score 0.1 with one model and 0.7 with another, so the catalog's median stands for zero.
    const usual = cosines.length > 1 ? cosines.toSorted()[(cosines.length - 1) >> 1]! : 0;
    return cosines.map((cosine) => (cosine > usual ? (cosine - usual) / (1 - usual) : 0));
  }

  async #embedRequest(request: string, patience: AbortSignal): Promise<Vector> {
    if (performance.now() >= this.#pausedUntil) {
      try {
        const [exact] = await this.#options.embedder.embed([clip(request)], patience);
        return Vector.quantize(exact!);
      } catch (error) {
        if (!patience.aborted) throw error;
        // A refusal is quick, but a silent endpoint would slow every request.
        this.#pausedUntil = performance.now() + EMBEDDING_LIMITS.pauseMs;
      }
    }
    throw new Failure('UNAVAILABLE', `The endpoint did not answer in ${EMBEDDING_LIMITS.waitMs} ms.`);
  }
}
