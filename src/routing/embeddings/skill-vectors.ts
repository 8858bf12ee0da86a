import { hash } from 'node:crypto';
import { once } from 'node:events';
import { mkdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Failure } from '../../core/errors.ts';
import { replaceFile } from '../../core/replace-file.ts';
import type { Embedder } from '../../model/embeddings.ts';
import type { Telemetry } from '../../telemetry/telemetry.ts';
import { claimsOf, type Routable } from '../fields.ts';
import { EMBEDDING_LIMITS } from '../limits.ts';
import { Vector } from './vector.ts';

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
  readonly #known = new WeakMap<Routable, Vector>();
  #filling: Promise<void> | undefined;

  constructor(options: EmbeddingOptions) {
    this.#options = options;
    const model = hash('sha256', options.embedder.name).slice(0, 16);
    this.#folder = join(options.dataDir, 'cache', 'embeddings', model);
  }

  /** A vector of another length is from a model that has been swapped under the same name, and is made anew. */
  async of(skills: readonly Routable[], dimensions: number, signal: AbortSignal): Promise<Vector[]> {
    for (;;) {
      const missing = skills.filter((skill) => this.#known.get(skill)?.values.length !== dimensions);
      if (missing.length === 0) return skills.map((skill) => this.#known.get(skill)!);
      // One fill at a time, so that no skill is paid for twice. It goes on when the request stops waiting.
      this.#filling ??= this.#fill(missing, dimensions).finally(() => (this.#filling = undefined));
      await unlessAborted(this.#filling, signal);
    }
  }

  async #fill(skills: Routable[], dimensions: number): Promise<void> {
    for (let start = 0; start < skills.length; start += EMBEDDING_LIMITS.batch) {
      const batch = skills.slice(start, start + EMBEDDING_LIMITS.batch);
      const cached = await Promise.all(batch.map((skill) => this.#load(skill, dimensions)));
      const missing = batch.filter((_skill, at) => !cached[at]);
      if (missing.length > 0) await this.#embed(missing, dimensions);
    }
  }

  async #load(skill: Routable, dimensions: number): Promise<boolean> {
    const bytes = await readFile(join(this.#folder, skill.digest)).catch(() => undefined);
    if (bytes?.length !== dimensions) return false;
    this.#known.set(skill, new Vector(new Int8Array(bytes)));
    return true;
  }

  async #embed(skills: Routable[], dimensions: number): Promise<void> {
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

  async #save({ digest }: Routable, { values }: Vector): Promise<void> {
    await mkdir(this.#folder, { recursive: true });
    await replaceFile(join(this.#folder, digest), values);
  }
}

/** Half of a surrogate pair would make some endpoints refuse the whole batch. */
export function clip(text: string): string {
  return text.slice(0, EMBEDDING_LIMITS.textChars).replace(/\p{Surrogate}/gu, '');
}

function textOf({ name, description, routingKeywords, tags, exampleRequests }: Routable): string {
  const lines = [name, claimsOf(description), [...routingKeywords, ...tags].join(', '), ...exampleRequests];
  return clip(lines.filter(Boolean).join('\n'));
}

async function unlessAborted(work: Promise<void>, signal: AbortSignal): Promise<void> {
  await Promise.race([work, signal.aborted || once(signal, 'abort')]);
  signal.throwIfAborted();
}
