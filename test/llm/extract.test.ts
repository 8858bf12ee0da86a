import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { stringifyJson } from '../../src/core/json.ts';
import { codeSkill } from '../support/files.ts';
import { type ModelServer, startModelServer } from '../support/model-server.ts';
import { startService, type TestService } from '../support/service.ts';

const ID = '2026010100000000001';
const skills = {
  ...codeSkill(
    'ship',
    'export const run = () => ({});',
    `parameters:
  type: object
  required: [order_id, count]
  properties:
    order_id: {$ref: "#/$defs/id", description: The order's 19 digits., x-extract: After the word "order"}
    count: {type: integer, minimum: 1}
    service: {enum: [express, standard], default: standard}
    day: {type: string, format: date}
    names: {type: array, items: {type: string}}
    note: {type: string}
  $defs: {id: {type: string, pattern: "^[0-9]{19}$"}}`,
  ),
  ...codeSkill(
    'book',
    'export const run = () => ({});',
    `parameters:
  required: [from, room]
  dependentRequired: {to: [guest]}
  properties:
    from: {type: string, format: date}
    to: {type: string, format: date}
    room: {enum: [single, double]}
    guest: {type: string}`,
  ),
};

let model: ModelServer;
let withModel: TestService;
let withRules: TestService;

beforeAll(async () => {
  model = await startModelServer();
  [withModel, withRules] = await Promise.all([
    startService({ skills, env: model.env }),
    startService({ skills }),
  ]);
});
afterAll(() => Promise.all([withModel.close(), withRules.close(), model.close()]));

const extract = async (s: TestService, text: string, id = 'ship') =>
  (await s.request('POST', `/v1/skills/${id}/extract`, { text })).body;

describe('with a model', () => {
  function told(answer: object, text: string, id?: string) {
    model.script(stringifyJson(answer));
    return extract(withModel, text, id);
  }

  test('it gives the hints, repairs and validates the values, adds defaults and runs nothing', async () => {
    const text = `Send three of order ${ID}`;
    expect(await told({ order_id: BigInt(ID), count: 3, note: null, colour: 'red' }, text)).toEqual({
      input: { order_id: ID, count: 3, service: 'standard' },
      missing: [],
      question: null,
      issues: [],
      method: 'model',
    });
    const [system, user] = model.requests[0]?.body.messages ?? [];
    expect([system.content, user.content]).toEqual([expect.stringContaining('After the word'), text]);
    expect((await withModel.admin('GET', '/metrics')).body).not.toMatch(
      /^skillhost_invocations_total.*ship.* [1-9]/m,
    );
  });

  test.each([
    ['is not in the text', { order_id: ID, count: 1 }, 'Ship my order'],
    ['has a quotation that is not', { order_id: ID, count: 2, _quotes: { count: 'two' } }, 'Ship my order'],
    [
      'has a quotation that does not give it',
      { order_id: ID, count: 2, _quotes: { order_id: 'my order', count: 'Ship' } },
      'Ship my order',
    ],
    ['is only part of a number', { order_id: ID, count: 20 }, `Ship ${ID}7`],
    ['is only the whole part of a number', { count: 2 }, 'Ship 2.050'],
    ['misreads its own quotation', { count: 100, _quotes: { count: '10' } }, 'Ship 10'],
  ])('a required value that %s is missing', async (_name, answer, text) => {
    expect(await told(answer, text)).toMatchObject({
      input: { service: 'standard' },
      missing: ['order_id', 'count'],
      question: "Could you tell me the order_id (The order's 19 digits) and count?",
    });
  });

  test('a list with one invented item is left out, as is invented text', async () => {
    const { input } = await told({ names: ['Ada', 'Bob'], note: 'fragile' }, 'For Ada');
    expect(input).toEqual({ service: 'standard' });
  });

  test.each([
    [{ order_id: ID, count: 1200 }, 'Order 2026 0101 0000 0000 001, 1,200 pieces'],
    [{ order_id: ID, count: 2, names: ['李娜'] }, `订单${ID}寄两件给李娜`],
    [{ count: 24, _quotes: { count: 'two dozen' } }, 'Two dozen, please'],
    [{ count: '5' }, '５ pieces'],
    [{ count: 20 }, '020.00 pieces'],
  ])('%j is borne out by %j', async (answer, text) => {
    const { input } = await told(answer, text);
    expect(input).toEqual({
      ...answer,
      count: Number(answer.count),
      service: 'standard',
      _quotes: undefined,
    });
  });

  test('a required choice or date that is a reading of the text needs its quotation', async () => {
    const answer = { from: '2027-01-03', room: 'double' };
    const text = 'A room for two, tomorrow';
    expect((await told(answer, text, 'book')).missing).toEqual(['from', 'room']);
    expect(
      (await told({ ...answer, _quotes: { from: 'tomorrow', room: 'for two' } }, text, 'book')).input,
    ).toEqual(answer);
  });

  test('a value that its schema refuses is missing, and the question is in Chinese for Chinese', async () => {
    expect(await told({ order_id: '12345', count: 2 }, '订单 12345 要 2 件')).toMatchObject({
      input: { count: 2 },
      missing: ['order_id'],
      issues: [{ path: '/order_id' }],
      question: expect.stringMatching(/^请问.*order_id/),
    });
  });

  test('an answer that was cut off gives nothing', async () => {
    model.script({ content: '{"count": 10}', finishReason: 'length' });
    expect((await extract(withModel, '10 or 1000')).error.code).toBe('INVALID_OUTPUT');
  });
});

describe('with no model, only what has one reading is taken', () => {
  test.each([
    [`Send order ${ID} by Express on 2027-01-05.`, { order_id: ID, service: 'express', day: '2027-01-05' }],
    [`订单${ID}到哪了？`, { order_id: ID }],
    ['count: 3, note: "ring twice, then wait"', { count: 3, note: 'ring twice, then wait' }],
    [`Order ID=${ID} count=2`, { order_id: ID, count: 2 }],
    [`${ID} or 2026010100000000002`, {}],
    ['count: 1,5', {}],
    ['count: 1; count: 2', {}],
    ['Not by express', {}],
    [`I haven't received order ${ID}`, { order_id: ID }],
    [`订单${ID}还没到`, { order_id: ID }],
    [`The other one, not order ${ID}`, {}],
    [`不是订单${ID}`, {}],
    ['discount: 5', {}],
    ['count: 1; '.repeat(21), {}],
    ['', {}],
  ])('%j', async (text, found) => {
    const { input, method } = await extract(withRules, text);
    expect([input, method]).toEqual([{ service: 'standard', ...found }, 'rules']);
  });

  test('a date that two parameters could take goes to neither', async () => {
    expect((await extract(withRules, 'A single on 2027-01-05', 'book')).missing).toEqual(['from']);
  });

  test('a parameter that another calls for is missing too', async () => {
    expect((await extract(withRules, 'single, from: 2027-01-05, to: 2027-01-06', 'book')).missing).toEqual([
      'guest',
    ]);
  });
});

test('bad requests are refused', async () => {
  expect((await extract(withRules, 'x'.repeat(100_001))).error.code).toBe('TOO_LARGE');
  expect((await extract(withRules, 'x', 'nowhere')).error.code).toBe('SKILL_NOT_FOUND');
  expect((await withRules.request('POST', '/v1/skills/ship/extract', {})).status).toBe(400);
});
