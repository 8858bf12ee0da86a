/** Fastify's multipart plugin would add two asynchronous hooks to every request of a route, JSON ones too. */
import { Busboy, type BusboyHeaders } from '@fastify/busboy';
import type { FastifyRequest } from 'fastify';
import { Failure, messageOf } from '../core/errors.ts';

export const FORM_TYPE = 'multipart/form-data';

export interface FormPart {
  field: string;
  /** With its folders, as it was sent. */
  filename: string | undefined;
  content: Buffer;
}

/** Reads every part as bytes. Their total size is limited by the route's body limit. */
export async function readFormParts(request: FastifyRequest, maxParts: number): Promise<FormPart[]> {
  const { raw, headers, routeOptions } = request;
  const parts: (Omit<FormPart, 'content'> & { chunks: Buffer[] })[] = [];
  let bytes = 0;
  try {
    await new Promise((resolve, reject) => {
      const options = { preservePath: true, isPartAFile: () => true, limits: { parts: maxParts } };
      const parser = new Busboy({ ...options, headers: headers as BusboyHeaders });
      parser.on('file', (field, stream, filename) => {
        const chunks: Buffer[] = [];
        parts.push({ field, filename, chunks });
        stream.on('error', reject).on('data', (chunk: Buffer) => {
          if ((bytes += chunk.length) <= routeOptions.bodyLimit) chunks.push(chunk);
          else
            reject(
              new Failure('TOO_LARGE', `The body exceeds the limit of ${routeOptions.bodyLimit} bytes.`),
            );
        });
      });
      parser.on('partsLimit', () =>
        reject(new Failure('TOO_LARGE', `A form may have at most ${maxParts} parts.`)),
      );
      parser.on('error', reject).on('finish', () => resolve(undefined));
      raw.on('error', reject).pipe(parser);
    });
  } catch (error) {
    raw.unpipe().resume();
    throw error instanceof Failure
      ? error
      : new Failure('INVALID_PARAMS', `The form is not valid: ${messageOf(error)}`);
  }
  return parts.map(({ chunks, ...part }) => ({ ...part, content: Buffer.concat(chunks) }));
}
