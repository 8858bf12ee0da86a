import { join } from 'node:path';
import { Registry } from 'prom-client';
import { expect, test } from 'vitest';
import type { KindServices, RunContext, SkillKind } from '../../src/kinds/kind.ts';
import { createRunner, SKILL_KINDS } from '../../src/kinds/kinds.ts';
import type { Declaration } from '../../src/skill/declaration.ts';
import { text } from '../../src/skill/fields.ts';
import { loadSkill } from '../../src/skill/load.ts';
import { manifestJsonSchema } from '../../src/skill/manifest.ts';
import type { Implementation } from '../../src/skill/skill.ts';
import { tempFolder, writeFiles, type Files } from '../support/files.ts';

const fields = { constant: text };
const constantKind: SkillKind<Implementation & { value: string }> = {
  name: 'constant',
  fields,
  detect: ({ manifest, root }: Declaration<typeof fields>) =>
    manifest.constant ? { label: 'constant', at: root?.at('constant') } : undefined,
  parse: ({ manifest }: Declaration<typeof fields>) => ({ value: manifest.constant! }),
  hasEffects: () => false,
  defaultTimeoutMs: () => 1234,
  createRunner: () => (run) => Promise.resolve({ data: run.skill.implementation.value }),
};
const kinds = [...SKILL_KINDS, constantKind];

const MANIFEST = { 'skill.yaml': 'description: Says hello.\nconstant: hello' };
const load = (files: Files) => loadSkill(writeFiles(join(tempFolder(), 'hello'), files), { kinds });

test('a kind added to the list gets its manifest field, and takes precedence over the fallback kinds', async () => {
  const { skill, problems } = await load(MANIFEST);
  expect(problems).toEqual([]);
  expect(skill?.kind).toBe(constantKind);
  expect(skill?.implementation).toEqual({ value: 'hello' });
  expect(manifestJsonSchema(kinds).properties).toHaveProperty('constant');
});

test('a skill of the added kind is run by its own runner', async () => {
  const { skill } = await load(MANIFEST);
  const runner = createRunner(kinds, { telemetry: { metrics: new Registry() } } as KindServices);
  expect(await runner({ skill } as RunContext)).toEqual({ data: 'hello' });
});

test('a folder that matches two kinds does not load', async () => {
  const { skill, problems } = await load({ ...MANIFEST, 'exec.js': '' });
  expect(skill).toBeUndefined();
  expect(problems).toMatchObject([
    { severity: 'error', line: 2, message: 'a skill can have code (exec.js) or constant, but not both' },
  ]);
});
