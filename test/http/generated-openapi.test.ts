import { afterAll, beforeAll, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { packageRoot } from '../../src/core/files.ts';
import { HTTP_LIMITS } from '../../src/http/limits.ts';
import { codeSkill } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';

const code = 'export const run = (input) => input;';
let s: TestService;
beforeAll(async () => void (s = await startService()));
afterAll(() => s.close());

const fetchDocument = async () => (await s.http.get('/openapi.json').expect(200)).body;

test('openapi/openapi.yaml is current (npm run generate)', async () => {
  const text = stringify(await fetchDocument(), { aliasDuplicateObjects: false });
  await expect(text).toMatchFileSnapshot(`${packageRoot}/openapi/openapi.yaml`);
});

test("a skill's operation has references that resolve, and an example that works", async () => {
  const schema = `input_schema: {type: object, required: [to], properties: {to: {$ref: "#/$defs/place"}}, $defs: {place: {type: string, minLength: 3, description: "<img src=x>"}}}`;
  await s.write(codeSkill('travel', code, schema));
  const document = await fetchDocument();
  for (const [, pointer] of JSON.stringify(document).matchAll(/"\$ref":"#\/([^"]*)"/g))
    expect(document, pointer).toHaveProperty(pointer.split('/'));
  expect(document.components.schemas['travel.input.place'].description).toBe('\\<img src=x>');
  const { example } = document.paths['/v1/skills/travel/invoke'].post.requestBody.content['application/json'];
  await s.http.post('/v1/skills/travel/invoke').send(example).expect(200);
});

test('the number of skill operations is limited', async () => {
  await s.write(Object.assign({}, ...Array.from({ length: 210 }, (_, at) => codeSkill(`skill${at}`, code))));
  const operations = Object.values<any>((await fetchDocument()).paths).filter(
    ({ post }) => post?.tags?.[0] === 'skills',
  );
  expect(operations).toHaveLength(HTTP_LIMITS.documentedSkills);
});
