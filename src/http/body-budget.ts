import { Failure } from '../core/errors.ts';
import { KB } from '../core/units.ts';
import type { App } from './app.ts';
import { HTTP_LIMITS } from './limits.ts';

/** Bounds the memory that large bodies hold together. */
export function useBodyBudget(app: App): void {
  let heldBytes = 0;
  app.addHook('preParsing', (request, reply, payload, done) => {
    const { headers } = request;
    const declaredBytes = Number(
      headers['content-length'] ?? (headers['transfer-encoding'] ? UNDECLARED_BYTES : 0),
    );
    if (declaredBytes < HTTP_LIMITS.largeBodyBytes) return done(null, payload);
    const bytes = Math.min(declaredBytes, request.routeOptions.bodyLimit);
    if (heldBytes + bytes > HTTP_LIMITS.largeBodiesTotalBytes)
      return done(new Failure('OVERLOADED', 'Too many large requests are in progress.'));
    heldBytes += bytes;
    reply.raw.once('close', () => (heldBytes -= bytes));
    done(null, payload);
  });
}

/** What a chunked body is reckoned at. Most are small, and some clients chunk every request. */
const UNDECLARED_BYTES = 512 * KB;
