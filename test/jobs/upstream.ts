import { EventEmitter, once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { codeSkill } from '../support/files.ts';
import { listenOnLoopback } from '../support/loopback.ts';

export interface Received {
  skill: string;
  key: string;
  input: any;
}

/** An API that records each request, and skills that send it their input. It holds those that `hold` matches. */
export async function startUpstream() {
  const received: Received[] = [];
  const events = new EventEmitter().setMaxListeners(0);
  const holds = new Set<(request: Received) => boolean>();
  const server = createServer(async (request, response) => {
    const skill = request.url!.slice(1);
    const input = await json(request).catch(() => undefined);
    if (!input) return;
    const entry = { skill, key: request.headers['idempotency-key'] as string, input };
    received.push(entry);
    events.emit('received');
    while ([...holds].some((matches) => matches(entry))) await once(events, 'released');
    response.end();
  });
  const host = `127.0.0.1:${await listenOnLoopback(server)}`;
  /** The requests for one order, as `skill` or `skill:item`. */
  const calls = (order: unknown) =>
    received
      .filter(({ input }) => input.order === order)
      .map(({ skill, input }) => (input.item === undefined ? skill : `${skill}:${input.item}`));
  return {
    received,
    calls,
    skill: (id: string, manifest = '') =>
      codeSkill(
        id,
        `export async function run(input, ctx) {
          const headers = { 'idempotency-key': ctx.idempotencyKey };
          await ctx.fetch('http://${host}/${id}', { method: 'POST', headers, body: JSON.stringify(input) });
          return input;
        }`,
        `timeout: 120s\npermissions: {network: [{host: "${host}", methods: [POST]}]}\n${manifest}`,
      ),
    /** Returns a release function. */
    hold(matches: (request: Received) => boolean) {
      holds.add(matches);
      return () => void (holds.delete(matches), events.emit('released'));
    },
    async reached(order: unknown, call: string) {
      while (!calls(order).includes(call)) await once(events, 'received');
    },
    close: () => server.close().closeAllConnections(),
  };
}

/** A workflow whose steps get its whole request, unless they have `inputs` or are groups. */
export function workflow(id: string, steps: any[], manifest: object = {}) {
  const toStep = (step: any): object => {
    if (typeof step === 'string') return toStep({ skill: step });
    return step.parallel ? { parallel: step.parallel.map(toStep) } : { inputs: '{{request}}', ...step };
  };
  return {
    [`${id}/skill.yaml`]: JSON.stringify({ id, description: id, steps: steps.map(toStep), ...manifest }),
  };
}

export const EACH_ITEM = {
  for_each: '{{request.items}}',
  inputs: { order: '{{request.order}}', item: '{{item}}' },
};
