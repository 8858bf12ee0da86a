import Fastify from 'fastify';
import type { Work } from './handlers.ts';

/** Fastify with its defaults: no log, no schema, no metrics. */
export async function serve(run: (work: Work) => unknown): Promise<void> {
  const app = Fastify({ bodyLimit: 16 * 1024 * 1024 });
  app.post<{ Params: { id: string }; Body: { input: never } }>(
    '/v1/skills/:id/invoke',
    async ({ params, body }) => ({
      success: true,
      data: await run({ id: params.id, input: body.input }),
    }),
  );
  console.log(JSON.stringify({ url: await app.listen({ host: '127.0.0.1', port: 0 }) }));
}
