import { expect, inject, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';

const line = (name: string, status: string, words = '') => ({
  name,
  status,
  detail: expect.stringContaining(words),
});

test('doctor reports what is enforced and what is missing', async () => {
  const manifest = 'dependencies: [gadget]\npermissions: {env: [GADGET_KEY]}';
  const cwd = writeFiles(tempFolder(), codeSkill('needy', 'def run(): pass', manifest, 'skills/needy'));
  const { code, stdout } = await runCli(['doctor', '--json'], { cwd });
  const { confined, checks } = JSON.parse(stdout);
  expect([code, confined]).toEqual([0, inject('canConfine')]);
  expect(checks).toEqual(
    expect.arrayContaining([
      confined ? line('sandbox', 'ok', 'Landlock ABI') : line('sandbox', 'missing', 'off'),
      line('python', 'ok'),
      line('model', 'missing', 'SKILLHOST_MODEL_URL'),
      line('needy@0.0.0', 'missing', 'GADGET_KEY'),
      line('needy@0.0.0', 'missing', 'skillhost deps needy'),
    ]),
  );
});

test('doctor fails when the service could not start, and still reports the rest', async () => {
  const cwd = writeFiles(tempFolder(), { 'policy.yaml': 'cap: {}' });
  const env = { SKILLHOST_PYTHON: `${cwd}/absent` };
  const { code, stdout } = await runCli(['doctor', '--policy', 'policy.yaml', '--sandbox', 'off'], {
    cwd,
    env,
  });
  expect(code).toBe(1);
  for (const row of [
    /^missing +sandbox +off/m,
    /^missing +python .*SKILLHOST_PYTHON/m,
    /^failed +policy .*unknown key "cap"$/m,
  ])
    expect(stdout).toMatch(row);
});
