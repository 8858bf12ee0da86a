import { describe, expect, onTestFinished, test } from 'vitest';
import type { Backend } from '../db/backend.ts';
import { actorCode, startProcessor } from '../invoke/payments.ts';
import { runCli, serveCli } from '../support/cli.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';
import { follow, Gates, resultOf, submit } from './gated.ts';

const gates = new Gates();
const skills = {
  ...gates.skill('pays', 'allow_parallel: false'),
  ...gates.skill('repeatable', 'idempotent: true'),
  ...gates.skill('private', 'record: false\nidempotent: true'),
  ...gates.skill('gated'),
  ...gates.skill('reads', 'read_only: true'),
};
const UNKNOWN = { success: false, error: { outcome_unknown: true, action: 'tell_user' } };

/** Recovery after a real process exits, on both databases. */
export function restartSuite(backend: Backend): void {
  async function newSite() {
    const cwd = tempFolder();
    writeFiles(`${cwd}/skills`, skills);
    const options = { cwd, env: { SKILLHOST_DATABASE_URL: await backend() } };
    async function serve(...args: string[]) {
      const server = await serveCli(args, options);
      onTestFinished(async () => void (await server.stop('SIGKILL')));
      return server;
    }
    return { cwd, serve, run: (...args: string[]) => runCli(['run', ...args], options) };
  }

  describe('a restart', { timeout: 120_000 }, () => {
    test('after kill -9 runs queued and idempotent jobs, and reports an unknown outcome for the others', async () => {
      const site = await newSite();
      const before = await site.serve();
      const [paying, waiting, repeating, hidden, keyed] = [1, 2, 3, 4, 5].map(() => gates.gate());
      const interrupted = await submit(before, 'pays', paying.input);
      await paying.reached();
      const queued = await submit(before, 'pays', waiting.open().input);
      const repeated = await submit(before, 'repeatable', repeating.input);
      const unrecorded = await submit(before, 'private', hidden.input);
      const reading = gates.gate();
      const reread = await submit(before, 'reads', reading.input);
      const key = { 'idempotency-key': 'order-7' };
      const cutOff = before.invoke('gated', keyed.input, key).catch(() => 'cut off');
      for (const gate of [repeating, hidden, keyed, reading]) await gate.reached();

      await before.stop('SIGKILL');
      expect(await cutOff).toBe('cut off');
      writeFiles(`${site.cwd}/skills`, { pays: null });
      const after = await site.serve();
      await repeating.reached(2);
      repeating.open();
      reading.open();

      expect(await resultOf(after, interrupted)).toMatchObject({ status: 'failed', ...UNKNOWN });
      expect(await resultOf(after, unrecorded)).toMatchObject({ status: 'failed', ...UNKNOWN });
      expect(await after.invoke('gated', keyed.input, key)).toMatchObject(UNKNOWN);
      for (const id of [queued, repeated, reread])
        expect((await resultOf(after, id)).status).toBe('succeeded');
      expect([paying, waiting, repeating, hidden, keyed].map((gate) => gate.starts())).toEqual([
        1, 1, 2, 1, 1,
      ]);
    });

    test('after SIGTERM finds the running job finished and the queued one waiting', async () => {
      const site = await newSite();
      const before = await site.serve();
      const [running, waiting] = [gates.gate(), gates.gate().open()];
      const first = await submit(before, 'pays', running.input);
      await running.reached();
      const second = await submit(before, 'pays', waiting.input);
      const stream = await follow(before, first);
      expect((await site.run('gated', '--input', JSON.stringify(gates.gate().open().input))).code).toBe(0);

      const stopped = before.stop();
      await expect.poll(() => before.logs.map(({ msg }) => msg)).toContain('draining');
      running.open();
      expect([await stopped, waiting.starts()]).toEqual([0, 0]);
      expect((await stream.ended).at(-1)?.data.status).toBe('succeeded');
      expect((await resultOf(await site.serve(), second)).status).toBe('succeeded');
    });

    test('on SIGTERM first runs the queued record: false jobs, and serves their results', async () => {
      const server = await (await newSite()).serve('--job-concurrency', '1');
      const gate = gates.gate('x');
      const ids = await Promise.all([1, 2, 3, 4].map(() => submit(server, 'private', gate.input)));
      await gate.reached();
      const stopped = server.stop();
      await expect.poll(() => server.logs.map(({ msg }) => msg)).toContain('draining');
      expect((await server.invoke('gated', gate.input)).error).toMatchObject({ action: 'retry_later' });
      gate.open();
      await expect.poll(() => server.logs.filter(({ code }) => code === 'OK')).toHaveLength(4);
      for (const id of ids) expect((await resultOf(server, id)).data.note).toBe('x');
      expect(await stopped).toBe(0);
    });

    test('runs a job again if the drain stopped it before its first effect', async () => {
      const [site, processor] = [await newSite(), await startProcessor()];
      onTestFinished(() => void processor.close());
      writeFiles(
        `${site.cwd}/skills`,
        codeSkill('charge', actorCode(processor.url), `timeout: 60s\npermissions: {${processor.grant}}`),
      );
      const before = await site.serve('--drain-seconds', '0');
      const id = await submit(before, 'charge', {
        actions: [{ get: '/quote/hang,200' }, { post: '/pay/200' }],
      });
      await processor.reached('quote');
      await before.stop();
      expect((await resultOf(await site.serve(), id)).status).toBe('succeeded');
      expect(processor.replies('pay')).toEqual(['200']);
    });

    test('after a drain that timed out treats the running jobs as interrupted', async () => {
      const site = await newSite();
      const before = await site.serve('--drain-seconds', '0');
      const [paying, repeating] = [gates.gate(), gates.gate()];
      const interrupted = await submit(before, 'pays', paying.input);
      const repeated = await submit(before, 'repeatable', repeating.input);
      const key = { 'idempotency-key': 'order-8' };
      const cutShort = before.invoke('repeatable', repeating.input, key);
      await Promise.all([paying.reached(), repeating.reached(2)]);
      expect(await before.stop()).toBe(0);
      expect((await cutShort).error.code).toBe('UNAVAILABLE');
      repeating.open();

      const after = await site.serve();
      const effects = [{ skill: 'pays', outcome: 'unknown' }];
      expect((await resultOf(after, interrupted)).error).toMatchObject({ ...UNKNOWN.error, effects });
      expect((await resultOf(after, repeated)).status).toBe('succeeded');
      expect((await after.invoke('repeatable', repeating.input, key)).success).toBe(true);
      expect([paying.starts(), repeating.starts()]).toEqual([1, 4]);
    });
  });
}
