import { hash } from 'node:crypto';
import { once } from 'node:events';
import { mkdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Failure } from '../core/errors.ts';
import { replaceFile } from '../core/files.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { forEachInSlices } from '../core/time-slice.ts';
import type { Embedder } from '../llm/endpoint.ts';
import { EMBEDDING_LIMITS } from './limits.ts';
import { type SearchableSkill, withoutDisclaimers } from './skill-text.ts';

/** Scores skills by the similarity of their embeddings to a request's embedding. */
export class EmbeddingRanker {
  readonly #options: EmbeddingOptions;
  readonly #vectors: SkillVectors;
  #pausedUntil = 0;

  constructor(options: EmbeddingOptions) {
    this.#options = options;
    this.#vectors = new SkillVectors(options);
  }

  /** Returns each skill's similarity to the request, from 0 to 1. Throws a `Failure` if it is unavailable. */
  async similarities(skills: readonly SearchableSkill[], request: string): Promise<Float32Array> {
    const deadline = AbortSignal.timeout(EMBEDDING_LIMITS.waitMs);
    const requestVector = await this.#embedRequest(request, deadline);
    const vectors = await this.#vectors
      .get(skills, requestVector.values.length, deadline)
      .catch((error: unknown) => {
        throw deadline.aborted
          ? new Failure('UNAVAILABLE', "The skills' embeddings are still being computed.")
          : error;
      });
    const cosines = new Float32Array(skills.length);
    await forEachInSlices(vectors, (vector, skill) => (cosines[skill] = vector.cosine(requestVector)));
    // Unrelated texts score 0.1 with one model and 0.7 with another, so the catalog's median is scaled to zero.
    const median = cosines.length > 1 ? cosines.toSorted()[(cosines.length - 1) >> 1]! : 0;
    return cosines.map((cosine) => (cosine > median ? (cosine - median) / (1 - median) : 0));
  }

  async #embedRequest(request: string, deadline: AbortSignal): Promise<Vector> {
    if (performance.now() >= this.#pausedUntil) {
      try {
        const [floats] = await this.#options.embedder.embed([truncate(request)], deadline);
        return Vector.quantize(floats!);
      } catch (error) {
        if (!deadline.aborted) throw error;
        // Pause only after a timeout. An error is quick, but an unresponsive endpoint would slow every request.
        this.#pausedUntil = performance.now() + EMBEDDING_LIMITS.pauseMs;
      }
    }
    throw new Failure('UNAVAILABLE', `The endpoint did not respond within ${EMBEDDING_LIMITS.waitMs} ms.`);
  }
}

interface EmbeddingOptions {
  embedder: Embedder;
  dataDir: string;
  log: Telemetry['log'];
  /** Aborts the requests in flight. */
  closing: AbortSignal;
}

/** Caches skill vectors in memory and in the data folder (by digest), and fetches the missing ones. */
class SkillVectors {
  readonly #options: EmbeddingOptions;
  readonly #folder: string;
  readonly #cache = new WeakMap<SearchableSkill, Vector>();
  #filling: Promise<void> | undefined;

  constructor(options: EmbeddingOptions) {
    this.#options = options;
    const model = hash('sha256', options.embedder.name).slice(0, 16);
    this.#folder = join(options.dataDir, 'cache', 'embeddings', model);
  }

  /** A cached vector of a different length means the model changed under the same name, so it is fetched again. */
  async get(skills: readonly SearchableSkill[], dimensions: number, signal: AbortSignal): Promise<Vector[]> {
    for (;;) {
      const missing = skills.filter((skill) => this.#cache.get(skill)?.values.length !== dimensions);
      if (missing.length === 0) return skills.map((skill) => this.#cache.get(skill)!);
      // One fill at a time, so that no skill is embedded twice. It continues after the request stops waiting.
      this.#filling ??= this.#fill(missing, dimensions).finally(() => (this.#filling = undefined));
      await waitUnlessAborted(this.#filling, signal);
    }
  }

  async #fill(skills: SearchableSkill[], dimensions: number): Promise<void> {
    for (let start = 0; start < skills.length; start += EMBEDDING_LIMITS.batch) {
      const batch = skills.slice(start, start + EMBEDDING_LIMITS.batch);
      const cached = await Promise.all(batch.map((skill) => this.#load(skill, dimensions)));
      const missing = batch.filter((_skill, at) => !cached[at]);
      if (missing.length > 0) await this.#embed(missing, dimensions);
    }
  }

  async #load(skill: SearchableSkill, dimensions: number): Promise<boolean> {
    const bytes = await readFile(this.#fileOf(skill)).catch(() => undefined);
    if (bytes?.length !== dimensions) return false;
    this.#cache.set(skill, new Vector(new Int8Array(bytes)));
    return true;
  }

  async #embed(skills: SearchableSkill[], dimensions: number): Promise<void> {
    const { embedder, closing, log } = this.#options;
    const timeout = AbortSignal.timeout(EMBEDDING_LIMITS.batchTimeoutMs);
    // Referencing `timeout` in the handler also prevents its garbage collection; `AbortSignal.any` in Node 20 does not.
    const floats = await embedder
      .embed(skills.map(textOf), AbortSignal.any([closing, timeout]))
      .catch((error: unknown) => {
        throw timeout.aborted
          ? new Failure('UNAVAILABLE', 'The endpoint did not embed the skills in time.')
          : error;
      });
    const vectors = floats.map((values) => Vector.quantize(values));
    if (vectors.some(({ values }) => values.length !== dimensions))
      throw new Failure('UNAVAILABLE', 'The model returned vectors of different lengths.');
    skills.forEach((skill, at) => this.#cache.set(skill, vectors[at]!));
    await Promise.all(skills.map((skill, at) => this.#save(skill, vectors[at]!))).catch((error: unknown) =>
      log.warn({ err: error }, 'embeddings could not be cached on disk'),
    );
  }

  #fileOf({ id, digest, groupId }: SearchableSkill): string {
    return join(this.#folder, groupId ? `${digest}-${id}` : digest);
  }

  async #save(skill: SearchableSkill, { values }: Vector): Promise<void> {
    await mkdir(this.#folder, { recursive: true });
    await replaceFile(this.#fileOf(skill), values);
  }
}

/** Also removes lone surrogates, which make some endpoints reject the whole batch. */
function truncate(text: string): string {
  return text.slice(0, EMBEDDING_LIMITS.textChars).replace(/\p{Surrogate}/gu, '');
}

function textOf({ name, description, routingKeywords, tags, exampleRequests }: SearchableSkill): string {
  const lines = [
    name,
    withoutDisclaimers(description),
    [...routingKeywords, ...tags].join(', '),
    ...exampleRequests,
  ];
  return truncate(lines.filter(Boolean).join('\n'));
}

async function waitUnlessAborted(work: Promise<void>, signal: AbortSignal): Promise<void> {
  await Promise.race([work, signal.aborted || once(signal, 'abort')]);
  signal.throwIfAborted();
}

/** An embedding quantized to one byte per dimension. It ranks equally well and uses a quarter of the memory. */
class Vector {
  readonly values: Int8Array;
  readonly #norm: number;

  constructor(values: Int8Array) {
    this.values = values;
    this.#norm = Math.sqrt(dot(values, values));
  }

  static quantize(floats: Float32Array): Vector {
    const largest = floats.reduce((max, value) => Math.max(max, Math.abs(value)), 0);
    return new Vector(new Int8Array(floats.map((value) => Math.round((127 * value) / largest))));
  }

  cosine(other: Vector): number {
    return dot(this.values, other.values) / (this.#norm * other.#norm || 1);
  }
}

/** Not shared with the lexicon: V8 runs this loop a quarter slower once it has seen a second array type. */
function dot(a: Int8Array, b: Int8Array): number {
  let sum = 0;
  for (let at = 0; at < a.length; at++) sum += a[at]! * b[at]!;
  return sum;
}
