import { type IncomingMessage, STATUS_CODES } from 'node:http';
import { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { FastifyError, FastifyReply, FastifyRequest } from 'fastify';
import { encodeJson } from '../core/arguments.ts';
import { type ErrorBody, Failure, statusOf } from '../core/errors.ts';
import { stringifyJson } from '../core/json.ts';
import type { Outcome } from '../core/outcome.ts';
import { headOf } from '../schema/values.ts';

/** Sets the status and headers, and returns the body. A handler that returned `reply` would cost more listeners. */
export function responseFor(reply: FastifyReply, outcome: Outcome): string | Buffer {
  if (!outcome.success) withStatus(reply, outcome.error);
  reply.header('content-type', 'application/json; charset=utf-8');
  return outcome.success ? encodeJson(outcome, 'data') : stringifyJson(outcome);
}

export function sendFailure(reply: FastifyReply, { body }: Failure): FastifyReply {
  // Fastify closes after a body that it rejects, so a pipelined request would run and get no response.
  // During shutdown it sets the header on the raw response instead, and that stands.
  if (reply.hasHeader('connection') && !reply.raw.hasHeader('connection') && reply.raw.shouldKeepAlive)
    reply.header('connection', 'keep-alive');
  delayCloseUntilReceived(reply.request.raw);
  return withStatus(reply, body)
    .type('application/json')
    .send(stringifyJson({ success: false, error: body }));
}

/**
 * Closing a socket with unread data resets it, so a client that is still sending would never see the response. Node
 * does that after answering a `Connection: close` request. The request timeout bounds the delay.
 */
function delayCloseUntilReceived(request: IncomingMessage): void {
  const close = (): void => Socket.prototype.destroySoon.call(request.socket);
  request.socket.destroySoon = () => (request.complete ? close() : void request.resume().once('end', close));
}

/** Converts errors from Fastify and its plugins to the service's error format. */
export function toFailure(error: FastifyError | Failure, request: FastifyRequest): Failure {
  if (error instanceof Failure) return error;
  const { statusCode = 500, message } = error;
  if (statusCode === 413) {
    const limitBytes = request.routeOptions.bodyLimit;
    return new Failure('TOO_LARGE', `The request is too large: the body limit is ${limitBytes} bytes.`);
  }
  if (statusCode === 415)
    return new Failure(
      'INVALID_PARAMS',
      'This route does not accept that content type. Send "Content-Type: application/json".',
    );
  if (statusCode === 404) return new Failure('NOT_FOUND', 'No such file.');
  return statusCode < 500 ? new Failure('INVALID_PARAMS', headOf(message, 300)) : Failure.from(error);
}

/** Responds to errors that Node raises before a request object exists, such as malformed HTTP. */
export function handleClientError(error: { code: string }, socket: Duplex): void {
  // The rest of such a request is discarded, and each chunk of it raises the error again.
  const overflowed = error.code === 'HPE_HEADER_OVERFLOW';
  if (overflowed && socket.writableEnded) return;
  if (!socket.writable || error.code === 'ECONNRESET') return void socket.destroy();
  const { body } = overflowed
    ? new Failure('TOO_LARGE', 'The request headers are too large.')
    : new Failure('INVALID_PARAMS', 'The request is not valid HTTP, or was not received in time.');
  const text = stringifyJson({ success: false, error: body });
  const status = statusOf(body);
  const head = `HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nConnection: close\r\nContent-Type: application/json`;
  socket.end(`${head}\r\nContent-Length: ${text.length}\r\n\r\n${text}`);
  if (!overflowed) socket.destroy();
}

function withStatus(reply: FastifyReply, error: ErrorBody): FastifyReply {
  if (error.code === 'OVERLOADED') reply.header('retry-after', error.retry_after ?? 1);
  if (error.code === 'UNAUTHORIZED' && !reply.hasHeader('www-authenticate'))
    reply.header('www-authenticate', 'Bearer');
  return reply.code(statusOf(error));
}
