import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Ajv } from 'ajv';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { SKILL_KINDS } from '../../src/kinds/kinds.ts';
import { manifestJsonSchema } from '../../src/skill/manifest.ts';

const schema = manifestJsonSchema(SKILL_KINDS);
const validate = new Ajv({ strict: false }).compile(schema);

test('schemas/skill.schema.json matches the loader; `npm run generate` refreshes it', async () => {
  await expect(`${JSON.stringify(schema, null, 2)}\n`).toMatchFileSnapshot('../../schemas/skill.schema.json');
});

test('an editor accepts every bundled manifest', () => {
  const manifests = readdirSync('skills', { recursive: true, encoding: 'utf8' }).filter((path) =>
    path.endsWith('skill.yaml'),
  );
  expect(manifests.length).toBeGreaterThan(4);
  for (const path of manifests)
    expect(validate(parse(readFileSync(join('skills', path), 'utf8'))), path).toBe(true);
});

test.each([{ timout: '5s' }, { mode: 'later' }, { permissions: { network: [{ methods: ['GET'] }] } }])(
  'an editor flags %j',
  (manifest) => {
    expect(validate(manifest)).toBe(false);
  },
);
