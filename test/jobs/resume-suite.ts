import { expect, onTestFinished, test } from 'vitest';
import type { Backend } from '../db/backend.ts';
import { serveCli } from '../support/cli.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';
import { jobOf, resultOf, submit } from './gated.ts';
import { EACH_ITEM, startUpstream, workflow } from './upstream.ts';

const outcomes = ({ steps = [] }: any) => steps.map(({ id, outcome }: any) => `${id} ${outcome}`);

/** Workflow jobs whose process exits, on both databases. */
export function resumeSuite(backend: Backend): void {
  async function newSite() {
    const upstream = await startUpstream();
    onTestFinished(() => void upstream.close());
    const cwd = tempFolder();
    const calls = 'export const run = (input, ctx) => ctx.invoke("sync", input);';
    writeFiles(`${cwd}/skills`, {
      ...upstream.skill('charge'),
      ...upstream.skill('ship'),
      ...upstream.skill('sync', 'idempotent: true'),
      ...codeSkill('calls', calls, 'timeout: 120s\npermissions: {skills: [sync]}'),
      ...workflow('inner', [{ skill: 'sync', ...EACH_ITEM, concurrency: 1 }]),
      ...workflow('nested', ['charge', 'inner', 'ship']),
      ...workflow('plain', ['charge', { skill: 'ship', fallback: 'sync' }]),
    });
    const options = { cwd, env: { SKILLHOST_DATABASE_URL: await backend() } };
    async function serve() {
      const server = await serveCli([], options);
      onTestFinished(async () => void (await server.stop('SIGKILL')));
      return server;
    }
    return { cwd, upstream, serve };
  }

  test(
    'after kill -9 a workflow repeats only a cut-off step that is safe to repeat',
    { timeout: 120_000 },
    async () => {
      const { cwd, upstream, serve } = await newSite();
      const before = await serve();
      const release = upstream.hold(
        ({ skill, input }) => input.item === 'b' || skill === 'ship' || input.order === 3,
      );
      const resumed = await submit(before, 'nested', { order: 1, items: ['a', 'b', 'c'] });
      const cutOff = await submit(before, 'plain', { order: 2 });
      const handler = await submit(before, 'calls', { order: 3 });
      await Promise.all([
        upstream.reached(1, 'sync:b'),
        upstream.reached(2, 'ship'),
        upstream.reached(3, 'sync'),
      ]);
      await expect
        .poll(async () => outcomes(await jobOf(before, resumed)))
        .toEqual(['charge succeeded', 'inner running']);

      await before.stop('SIGKILL');
      release();
      writeFiles(`${cwd}/skills`, { ship: null, inner: null });
      const after = await serve();

      expect(outcomes(await resultOf(after, resumed))).toEqual([
        'charge succeeded',
        'inner succeeded',
        'ship succeeded',
      ]);
      expect(upstream.calls(1)).toEqual(['charge', 'sync:a', 'sync:b', 'sync:b', 'sync:c', 'ship']);
      const failed = await resultOf(after, cutOff);
      expect(failed.error).toMatchObject({ code: 'SUB_SKILL_FAILED', step: 'ship', outcome_unknown: true });
      expect(failed.error.effects).toContainEqual({ skill: 'charge', outcome: 'succeeded' });
      expect([outcomes(failed), upstream.calls(2)]).toEqual([
        ['charge succeeded', 'ship failed'],
        ['charge', 'ship'],
      ]);
      expect([(await resultOf(after, handler)).status, upstream.calls(3)]).toEqual([
        'succeeded',
        ['sync', 'sync'],
      ]);
      // Only the two repeated requests have a key that was seen before.
      expect(new Set(upstream.received.map(({ key }) => key)).size).toBe(upstream.received.length - 2);
    },
  );

  test(
    'on SIGTERM a workflow finishes its step, and leaves the next to another process',
    { timeout: 120_000 },
    async () => {
      const { upstream, serve } = await newSite();
      const before = await serve();
      const release = upstream.hold(({ skill }) => skill === 'charge');
      const id = await submit(before, 'plain', { order: 1 });
      await upstream.reached(1, 'charge');
      const stopped = before.stop();
      await expect.poll(() => before.logs.map(({ msg }) => msg)).toContain('draining');
      release();
      expect([await stopped, upstream.calls(1)]).toEqual([0, ['charge']]);
      expect([(await resultOf(await serve(), id)).status, upstream.calls(1)]).toEqual([
        'succeeded',
        ['charge', 'ship'],
      ]);
    },
  );
}
