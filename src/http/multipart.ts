/** Reads `multipart/form-data`. Fastify's plugin wraps the same parser, but its hooks slow every JSON request too. */
import type { IncomingMessage } from 'node:http';
import { Busboy, type BusboyHeaders } from '@fastify/busboy';
import { Failure, messageOf } from '../core/errors.ts';
import { HTTP_LIMITS } from './limits.ts';

export interface FormPart {
  name: string;
  fileName: string | undefined;
  content: Buffer;
}

/** Rejects with a `Failure`. */
export async function readFormParts(request: IncomingMessage, maxParts: number): Promise<FormPart[]> {
  const parts: (Omit<FormPart, 'content'> & { chunks: Buffer[] })[] = [];
  let bytes = 0;
  try {
    await new Promise<void>((resolve, reject) => {
      const tooLarge = (limit: string): void =>
        reject(new Failure('TOO_LARGE', `The body exceeds the limit of ${limit}.`));
      const parser = Busboy({
        headers: request.headers as BusboyHeaders,
        limits: { parts: maxParts },
        preservePath: true,
        isPartAFile: () => true,
      });
      parser.on('file', (name, stream, fileName) => {
        const chunks: Buffer[] = [];
        parts.push({ name, fileName, chunks });
        stream.on('error', reject).on('data', (chunk: Buffer) => {
          if ((bytes += chunk.length) > HTTP_LIMITS.bodyBytes) tooLarge(`${HTTP_LIMITS.bodyBytes} bytes`);
          else chunks.push(chunk);
        });
      });
      parser.on('partsLimit', () => tooLarge(`${maxParts} parts`));
      request.on('error', reject).pipe(parser.on('error', reject).on('finish', resolve));
    });
  } catch (error) {
    // The rest is discarded, so that the client can finish sending and read the response.
    request.unpipe().resume();
    if (error instanceof Failure) throw error;
    throw new Failure('INVALID_PARAMS', `The form is not valid: ${messageOf(error)}`);
  }
  return parts.map(({ chunks, ...part }) => ({ ...part, content: Buffer.concat(chunks) }));
}
