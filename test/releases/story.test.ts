import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject, onTestFinished, test } from 'vitest';
import { runCli, serveCli } from '../support/cli.ts';
import { tempFolder, writeFiles } from '../support/files.ts';
import { bearer } from '../support/service.ts';
import { API, API_ENV, operate, versioned } from './support.ts';

const SCHEMA = 'input_schema: {type: object, properties: {kg: {type: number}}, required: [kg]}';
const TOO_HEAVY = "if (input.kg > 100) throw new Error('no tariff');";
const quote = (version: string, body: string) => versioned('quote', version, body, SCHEMA);

test.skipIf(!inject('canConfine'))(
  'a skill is rolled out and rolled back without affecting a pinned agent',
  async () => {
    const cwd = writeFiles(tempFolder(), {
      ...quote('2.0.0', `${TOO_HEAVY} return { price: input.kg * (input.kg > 10 ? 3 : 2) };`),
      ...quote('2.1.0', 'return { price: input.kg * 3 };'),
    });
    writeFiles(join(cwd, 'skills'), quote('1.0.0', `${TOO_HEAVY} return { price: input.kg * 2 };`));
    const server = await serveCli([], { cwd, env: API_ENV });
    onTestFinished(() => void server.stop('SIGKILL'));
    const ops = operate(server);
    const skillhost = async (line: string) => {
      const { code, stdout, stderr } = await runCli(line.split(' '), {
        cwd,
        env: { SKILLHOST_URL: server.url },
      });
      expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
      return stdout;
    };
    const versionsFor = (sessions: number) =>
      Promise.all(
        Array.from(
          { length: sessions },
          async (_, n) =>
            (await server.invoke('quote', { kg: 1 }, { ...API, 'x-session-id': `s${n}` })).version,
        ),
      );

    const agent = bearer(JSON.parse(await skillhost('agent set a quote@^1 --json')).key);
    const expectAgentUnaffected = async () =>
      expect(await server.invoke('quote', { kg: 20 }, agent)).toMatchObject({
        version: '1.0.0',
        data: { price: 40 },
      });

    expect(await skillhost('publish quote-2.0.0')).toMatch(/published +quote@2\.0\.0/);
    expect(new Set(await versionsFor(5))).toEqual(new Set(['1.0.0']));

    await skillhost('release quote --shadow 2.0.0:100');
    for (const kg of [1, 2, 500]) await server.invoke('quote', { kg }, API);
    await expectAgentUnaffected();
    await expect.poll(async () => (await ops.get('/v1/skills/quote/shadow')).compared).toBe(4);
    expect(await skillhost('shadow quote')).toMatch(/3 of 4 calls agree[^]*\/price +1 +40 +60/);

    await skillhost('release quote --canary 2.0.0:10');
    const sides = await versionsFor(200);
    // Canary assignment is a hash of the session id, so the count is the same on every run.
    expect(sides.filter((version) => version === '2.0.0').length).toBeGreaterThan(10);
    expect(sides.filter((version) => version === '2.0.0').length).toBeLessThan(30);
    expect(await versionsFor(200)).toEqual(sides);
    await expectAgentUnaffected();

    await skillhost('release quote 2.0.0');
    expect(new Set(await versionsFor(20))).toEqual(new Set(['2.0.0']));
    await server.invoke('quote', { kg: 'heavy' }, API);
    await expectAgentUnaffected();

    expect(await skillhost('rollback quote')).toBe('quote: stable 1.0.0\n');
    expect(new Set(await versionsFor(20))).toEqual(new Set(['1.0.0']));
    await expectAgentUnaffected();

    await skillhost('publish quote-2.1.0');
    expect(await skillhost('replay --against quote@2.1.0 --since 24h')).toContain(
      '1 fixed, 1 still failing, 0 changed, 0 skipped',
    );
    expect(await skillhost('release quote')).toMatch(
      /1\.0\.0 +folder +released +active +a\n[^]*rollback +stable 1\.0\.0/,
    );

    await skillhost('export quote --out cases.json');
    writeFiles(cwd, { 'quote-2.1.0/tests/cases.json': readFileSync(join(cwd, 'cases.json')) });
    const tested = await runCli(['test', '--skills', 'quote-2.1.0', '--data', 'other', '--json'], { cwd });
    expect(tested.code).toBe(0);
    expect(tested.stdout.match(/"status": "passed"/g)).toHaveLength(2);

    expect(await skillhost('deprecate quote@1.0.0 --reason old')).toBe(
      'quote@1.0.0 is deprecated. It is pinned by a.\n',
    );
    expect(await skillhost('remove quote@2.0.0')).toBe('removed quote@2.0.0\n');
    await expectAgentUnaffected();
  },
  180_000,
);
