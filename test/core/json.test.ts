import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { argumentsAt, textAt } from '../../src/core/arguments.ts';
import { parseDocument, parseJson, stringifyJson } from '../../src/core/json.ts';

const seeded = { seed: 20270102, numRuns: 300 };

describe('the JSON codec', () => {
  test.each([
    ['2026010100000000001', 2026010100000000001n],
    ['-9007199254740993', -9007199254740993n],
    ['9007199254740993.0', 9007199254740993n],
    ['2.026010100000000001e18', 2026010100000000001n],
    ['9007199254740991', 9007199254740991],
    ['0.12345678901234567', 0.12345678901234566],
    ['6.022e23', 6.022e23],
    ['"2026010100000000001"', '2026010100000000001'],
    [
      '["\\\\", 2026010100000000001, "\\"2026010100000000001"]',
      ['\\', 2026010100000000001n, '"2026010100000000001'],
    ],
  ])('reads %s exactly', (text, value) => {
    expect(parseJson(text)).toEqual(value);
  });

  test.each([
    ['1e400', /too large/],
    ['9'.repeat(1001), /too large/],
    ['['.repeat(1e6), /128 levels/],
    ['{2026010100000000001: 1}', /JSON/],
  ])('refuses what it cannot hold (%#)', (text, message) => {
    expect(() => parseJson(text)).toThrow(message);
  });

  test('gives back any value, with big integers anywhere', () => {
    fc.assert(
      fc.property(fc.jsonValue({ stringUnit: 'binary' }), fc.bigInt({ min: 2n ** 53n }), (value, big) => {
        const text = stringifyJson([value, { big }, -big]);
        expect(text).toBe(`[${JSON.stringify(value)},{"big":${big}},${-big}]`);
        expect(stringifyJson(parseJson(text))).toBe(text);
      }),
      seeded,
    );
  });

  test('keeps __proto__ as data, beside a big integer too', () => {
    const text = '{"__proto__":{"admin":true},"n":2026010100000000001}';
    expect((parseJson(text) as any).admin).toBeUndefined();
    expect(stringifyJson(parseJson(text))).toBe(text);
  });

  test('reads and writes only well-formed Unicode', () => {
    const units = fc.array(fc.constantFrom('\ud83d', '\ude00', '\\', 'ud83d', '"'), { maxLength: 6 });
    fc.assert(
      fc.property(units, (parts) => {
        const text = parts.join('');
        const wellFormed = Buffer.from(text).toString();
        const escaped = JSON.stringify(text).replaceAll('😀', '\\uD83D\\uDE00');
        expect([JSON.parse(stringifyJson(text)), parseJson(escaped)]).toEqual([wellFormed, wellFormed]);
      }),
      seeded,
    );
  });

  test('notices a repeated key, and only that', () => {
    expect(parseDocument('{"a":{"b":1,"\\u0062":2}}').repeatsKey).toBe(true);
    expect(parseDocument('{"a":{"a":"x:y"},"b":[{"a":1},{"a":1}]}').repeatsKey).toBe(false);
  });
});

describe('arguments in a body', () => {
  test('keep their spelling', () => {
    const received = argumentsAt(parseDocument('{"calls": [0, {"input": {"v": 1.10} }]}'), [
      'calls',
      1,
      'input',
    ]);
    expect(received.source === 'parsed' && received.text()).toBe('{"v": 1.10}');
  });

  test('are found among any neighbours', () => {
    fc.assert(
      fc.property(fc.jsonValue(), fc.jsonValue(), fc.string(), (other, value, key) => {
        const text = JSON.stringify([other, { [`${key}!`]: other, [key]: value }, other], null, 1);
        expect(JSON.stringify(JSON.parse(textAt(text, [1, key])))).toBe(JSON.stringify(value));
      }),
      seeded,
    );
  });
});
