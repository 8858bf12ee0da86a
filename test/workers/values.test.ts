import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parseJson, stringifyJson } from '../../src/core/json.ts';
import { encodeFrame, FrameReader } from '../../src/guest/protocol.ts';
import { type Harness, openHarness } from './harness.ts';
import { pythonValuesSuite } from './python-values-suite.ts';

let h: Harness;
beforeAll(async () => void (h = await openHarness()));
afterAll(() => h.close());

const anyText = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.constantFrom('__proto__', 'NaN', '\\ud800', '\n', '\u2028', '"12345678901234567890"'),
);
const { value: anyJson } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    fc.oneof(
      fc.constant(null),
      fc.boolean(),
      anyText,
      fc.bigInt(),
      fc.double({ noNaN: true, noDefaultInfinity: true }),
    ),
    fc.array(tie('value'), { maxLength: 5 }),
    fc.dictionary(anyText, tie('value'), { maxKeys: 5 }),
  ),
}));

test('frames survive any chunking', () => {
  const frames = fc.array(
    fc.tuple(
      fc.constantFrom('done', 'print'),
      fc.nat(),
      anyJson.map((value) => stringifyJson(value)),
    ),
  );
  fc.assert(
    fc.property(frames, fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 }), (sent, sizes) => {
      const bytes = Buffer.from(sent.map((frame) => encodeFrame(...frame)).join(''));
      const received: unknown[] = [];
      const reader = new FrameReader((type, number, json, bytes) =>
        received.push([type, number, bytes && String(bytes) !== json ? 'other bytes' : json]),
      );
      for (let at = 0, turn = 0; at < bytes.length;)
        reader.push(bytes.subarray(at, (at += sizes[turn++ % sizes.length]!)));
      expect(received).toEqual(sent);
      expect(reader.pendingBytes).toBe(0);
    }),
    { seed: 1, numRuns: 200 },
  );
});

describe.each([
  ['Node', 'export const run = (input) => input.value;'],
  ['Python', 'def run(value):\n    return value'],
])('%s', (_language, echo) => {
  test('any JSON value survives a round trip', async () => {
    const skill = await h.skill(echo);
    await fc.assert(
      fc.asyncProperty(anyJson, async (generated) => {
        const value = parseJson(stringifyJson(generated));
        expect(stringifyJson(await h.data(skill, { value }))).toBe(stringifyJson(value));
      }),
      { seed: 2, numRuns: 200 },
    );
  });

  test('multibyte characters stay intact across the chunks of a large value', async () => {
    const value = 'é漢😀'.repeat(300_000);
    expect((await h.data(await h.skill(echo), { value })) === value).toBe(true);
  });
});

test('big integers are BigInts in Node and ints in Python', async () => {
  const input = { n: 2026010100000000001n };
  expect(await h.data(await h.skill('export const run = ({ n }) => n + 1n;'), input)).toBe(input.n + 1n);
  expect(await h.data(await h.skill('def run(n):\n    return n + 1'), input)).toBe(input.n + 1n);
});

test('NaN and the infinities become null, and strings that name them are unchanged', async () => {
  const node = await h.skill('export const run = () => [NaN, { a: -Infinity }, "NaN Infinity"];');
  const python = await h.skill('def run():\n    return [float("nan"), {"a": float("-inf")}, "NaN Infinity"]');
  for (const skill of [node, python])
    expect(await h.data(skill)).toEqual([null, { a: null }, 'NaN Infinity']);
});

test('Python values with an obvious JSON form are converted', async () => {
  const skill = await h.skill(`
from __future__ import annotations
import dataclasses, datetime, decimal, enum, pathlib, uuid
class Colour(enum.Enum):
    RED = "red"
@dataclasses.dataclass
class Line:
    day: datetime.date
    colour: Colour
def run():
    return {"line": Line(datetime.date(2026, 1, 2), Colour.RED), "set": {1}, "bytes": "é".encode(),
            "price": decimal.Decimal("1.25"), "id": uuid.UUID(int=0), "path": pathlib.Path("a/b"),
            "generator": (n for n in (1, 2)), datetime.date(2026, 3, 4): float("nan")}`);
  expect(await h.data(skill)).toEqual({
    line: { day: '2026-01-02', colour: 'red' },
    set: [1],
    bytes: 'é',
    price: 1.25,
    id: '00000000-0000-0000-0000-000000000000',
    path: 'a/b',
    generator: [1, 2],
    '2026-03-04': null,
  });
});

test.each([
  ['export const run = () => { const a = {}; return (a.a = a); };', 'EXEC_FAILED', /circular/],
  ['export const run = () => JSON.parse("[".repeat(500) + "]".repeat(500));', 'RESOURCE_EXCEEDED', /nested/],
  ['def run():\n    return object()', 'EXEC_FAILED', /object cannot be sent as JSON/],
  ['def run():\n    return b"\\xff"', 'EXEC_FAILED', /not UTF-8/],
])('a result with no JSON form fails with the reason: %s', async (code, errorCode, message) => {
  const { failure } = await h.run(await h.skill(code));
  expect(failure.body).toMatchObject({ code: errorCode, message: expect.stringMatching(message) });
});

test('a handler that returns nothing returns null', async () => {
  expect(await h.data(await h.skill('export function run() {}'))).toBeNull();
  expect(await h.data(await h.skill('def run():\n    pass'))).toBeNull();
});

test("pandas' missing values become null, not the text NaT", async () => {
  const skill = await h.skill(`
class NAType: pass
class NaTType:
    def isoformat(self): return "NaT"
def run():
    return [NAType(), NaTType()]`);
  expect(await h.data(skill)).toEqual([null, null]);
});

describe('the standard library', () => pythonValuesSuite());
