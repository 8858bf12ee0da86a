import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Static, TSchema } from '@sinclair/typebox';
import type { FastifyBaseLogger, FastifyInstance, FastifyTypeProvider } from 'fastify';
import type { Access } from '../access/keys.ts';
import type { Caller } from '../core/caller.ts';
import type { JsonDocument } from '../core/json.ts';

interface TypeBoxProvider extends FastifyTypeProvider {
  validator: this['schema'] extends TSchema ? Static<this['schema']> : unknown;
  /** Response schemas document; the one JSON codec writes. */
  serializer: unknown;
}

export type App = FastifyInstance<
  Server,
  IncomingMessage,
  ServerResponse,
  FastifyBaseLogger,
  TypeBoxProvider
>;

declare module 'fastify' {
  interface FastifyContextConfig {
    /** Absent: `admin`. */
    access?: Access;
  }
  interface FastifyRequest {
    /** Not set on a public route. */
    caller: Caller;
    /** The JSON body with its text. A request with no body has `{}`. */
    document: JsonDocument;
  }
}
