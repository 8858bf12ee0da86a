import { Failure } from '../core/errors.ts';
import { Endpoint } from './endpoint.ts';

export interface Embedder {
  /** The address and the model: vectors compare only under one name. */
  name: string;
  /** One request. The vectors come in the order of `texts`. Throws a `Failure`. */
  embed(texts: string[], signal: AbortSignal): Promise<Float32Array[]>;
}

export function createEmbedder(env: NodeJS.ProcessEnv): Embedder | undefined {
  const endpoint = new Endpoint('SKILLHOST_EMBEDDINGS', env);
  if (!endpoint.url) return undefined;
  const model = env.SKILLHOST_EMBEDDINGS_MODEL || 'text-embedding-3-small';
  return {
    name: `${endpoint.url} ${model}`,
    async embed(input, signal) {
      const vectors = await endpoint.request(async (client) => {
        const { data } = await client.embeddings.create(
          { model, input, encoding_format: 'float' },
          { signal },
        );
        return data.toSorted((a, b) => a.index - b.index).map((item) => Float32Array.from(item.embedding));
      });
      if (vectors.length === input.length) return vectors;
      throw new Failure('UNAVAILABLE', `The model gave ${vectors.length} vectors for ${input.length} texts.`);
    },
  };
}
