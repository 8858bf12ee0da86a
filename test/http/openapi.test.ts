import { Ajv2020 } from 'ajv/dist/2020.js';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { packageRoot } from '../../src/core/files.ts';
import { startService, type TestService } from '../support/service.ts';

let s: TestService;
let document: any;
let operations: any[];
beforeAll(async () => {
  s = await startService({ settings: { skills: [`${packageRoot}/skills`], workspaces: true } });
  document = (await s.admin('GET', '/openapi.json')).body;
  operations = Object.entries<any>(document.paths).flatMap(([path, methods]) =>
    Object.entries<any>(methods).map(([method, operation]) => ({
      path,
      method: method.toUpperCase(),
      ...operation,
    })),
  );
});
afterAll(() => s.close());

const nameOf = ({ method, path }: any) => `${method} ${path}`;

test('every operation has an operationId of its own', () => {
  const ids = operations.map(({ operationId }) => operationId);
  expect(operations.filter(({ operationId: id }, at) => !id || ids.indexOf(id) !== at).map(nameOf)).toEqual(
    [],
  );
});

test('every operation describes what it returns', () => {
  const saysSomething = (schema: any = {}) =>
    schema.$ref ||
    schema.allOf ||
    schema.anyOf ||
    schema.items ||
    schema.type === 'string' ||
    Object.keys(schema.properties ?? {}).length > 0;
  const isDescribed = ({ responses }: any) => {
    const successes = Object.entries<any>(responses).filter(([status]) => /^2/.test(status));
    const media = successes.flatMap(([, { content = { none: {} } }]) => Object.values<any>(content));
    return media.length > 0 && media.every(({ schema }) => saysSomething(schema));
  };
  expect(operations.filter((operation) => !isDescribed(operation)).map(nameOf)).toEqual([]);
});

test('each example that needs no earlier id works, and its response fits its schema', async () => {
  const ajv = new Ajv2020({ strict: false, validateFormats: false });
  const tried: string[] = [];
  // These need a file, or a release with a history.
  const needMore = ['publish', 'rollBack', 'getShadowReport'];
  for (const { path, method, operationId, tags, parameters = [], requestBody, responses } of operations) {
    const url = path.replace(
      /\{(\w+)\}/g,
      (all: string, name: string) => parameters.find((each: any) => each.name === name).example ?? all,
    );
    if (url.includes('{') || tags[0] === 'skills' || needMore.includes(operationId)) continue;
    const { status, body } = await s.admin(method, url, requestBody?.content['application/json']?.example);
    expect.soft(status, `${operationId}: ${JSON.stringify(body)}`).toBeLessThan(300);
    const schema = responses[status]?.content['application/json']?.schema ?? { type: 'string' };
    ajv.validate({ ...schema, components: document.components }, body);
    expect.soft(ajv.errors, operationId).toBeNull();
    if (operationId === 'runToolCalls') expect(body.messages[0].content).not.toContain('"error"');
    if (operationId === 'sendMcpMessage') expect(body.result.tools.length).toBeGreaterThan(5);
    tried.push(operationId);
  }
  expect(tried).toEqual(
    expect.arrayContaining([
      'invokeSkill',
      'setRelease',
      'replayCalls',
      'checkOutput',
      'runToolCalls',
      'sendMcpMessage',
    ]),
  );
});

test('the version can be chosen in the query, but not twice', async () => {
  const input = { order_id: '2026010100000000001' };
  const invoke = async (ref: string) =>
    (await s.admin('POST', `/v1/skills/${ref}/invoke?version=1`, { input })).body;
  expect((await invoke('query_order_status')).version).toBe('1.0.0');
  expect((await invoke('query_order_status@2')).error.code).toBe('INVALID_PARAMS');
});
