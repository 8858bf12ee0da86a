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
  async closeness(skills: readonly SearchableSkill[], request: string): Promise<Float32Array> {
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

export interface EmbeddingOptions {
  embedder: Embedder;
  dataDir: string;
  log: Telemetry['log'];
  /** Ends the requests that are under way. */
  closing: AbortSignal;
}

/** Each skill's vector: from memory, else from the data folder by digest, else from the endpoint. */
export class SkillVectors {
  readonly #options: EmbeddingOptions;
  readonly #folder: string;
  readonly #known = new WeakMap<SearchableSkill, Vector>();
  #filling: Promise<void> | undefined;

  constructor(options: EmbeddingOptions) {
    this.#options = options;
    const model = hash('sha256', options.embedder.name).slice(0, 16);
    this.#folder = join(options.dataDir, 'cache', 'embeddings', model);
  }

  /** A vector of another length is from a model that has been swapped under the same name, and is made anew. */
  async of(skills: readonly SearchableSkill[], dimensions: number, signal: AbortSignal): Promise<Vector[]> {
    for (;;) {
      const missing = skills.filter((skill) => this.#known.get(skill)?.values.length !== dimensions);
      if (missing.length === 0) return skills.map((skill) => this.#known.get(skill)!);
      // One fill at a time, so that no skill is paid for twice. It goes on when the request stops waiting.
      this.#filling ??= this.#fill(missing, dimensions).finally(() => (this.#filling = undefined));
      await unlessAborted(this.#filling, signal);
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
    const bytes = await readFile(join(this.#folder, skill.digest)).catch(() => undefined);
    if (bytes?.length !== dimensions) return false;
    this.#known.set(skill, new Vector(new Int8Array(bytes)));
    return true;
  }

  async #embed(skills: SearchableSkill[], dimensions: number): Promise<void> {
    const { embedder, closing, log } = this.#options;
    const timeout = AbortSignal.timeout(EMBEDDING_LIMITS.batchTimeoutMs);
    // Naming `timeout` in the handler also keeps it alive, which `AbortSignal.any` alone does not in Node 20.
    const exact = await embedder
      .embed(skills.map(textOf), AbortSignal.any([closing, timeout]))
      .catch((error: unknown) => {
        throw timeout.aborted
          ? new Failure('UNAVAILABLE', 'The endpoint did not embed the skills in time.')
          : error;
      });
    const vectors = exact.map((values) => Vector.quantize(values));
    if (vectors.some(({ values }) => values.length !== dimensions))
      throw new Failure('UNAVAILABLE', 'The model gave vectors of different lengths.');
    skills.forEach((skill, at) => this.#known.set(skill, vectors[at]!));
    await Promise.all(skills.map((skill, at) => this.#save(skill, vectors[at]!))).catch((error: unknown) =>
      log.warn({ err: error }, 'embeddings could not be cached on disk'),
    );
  }

  async #save({ digest }: SearchableSkill, { values }: Vector): Promise<void> {
    await mkdir(this.#folder, { recursive: true });
    await replaceFile(join(this.#folder, digest), values);
  }
}

/** Half of a surrogate pair would make some endpoints refuse the whole batch. */
export function clip(text: string): string {
  return text.slice(0, EMBEDDING_LIMITS.textChars).replace(/\p{Surrogate}/gu, '');
}

function textOf({ name, description, routingKeywords, tags, exampleRequests }: SearchableSkill): string {
  const lines = [
    name,
    withoutDisclaimers(description),
    [...routingKeywords, ...tags].join(', '),
    ...exampleRequests,
  ];
  return clip(lines.filter(Boolean).join('\n'));
}

async function unlessAborted(work: Promise<void>, signal: AbortSignal): Promise<void> {
  await Promise.race([work, signal.aborted || once(signal, 'abort')]);
  signal.throwIfAborted();
}

/** An embedding at a byte for each dimension, which ranks as well in a quarter of the memory. */
export class Vector {
  readonly values: Int8Array;
  readonly #norm: number;

  constructor(values: Int8Array) {
    this.values = values;
    this.#norm = Math.sqrt(dot(values, values));
  }

  static quantize(exact: Float32Array): Vector {
    const largest = exact.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
    return new Vector(new Int8Array(exact.map((value) => Math.round((127 * value) / largest))));
  }

  cosine(other: Vector): number {
    return dot(this.values, other.values) / (this.#norm * other.#norm || 1);
  }
}

function dot(a: Int8Array, b: Int8Array): number {
  let sum = 0;
  for (let at = 0; at < a.length; at++) sum += a[at]! * b[at]!;
  return sum;
}
