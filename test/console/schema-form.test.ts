import { expect, test } from 'vitest';
import { percent, showInvisible } from '../../src/console/format.ts';
import { fieldsOf, toInput, toTexts } from '../../src/console/schema-form.ts';
import { parseJson } from '../../src/core/json.ts';

const fields = fieldsOf({
  properties: {
    text: { type: 'string' },
    n: { $ref: '#/$defs/n' },
    flag: { type: 'boolean' },
    list: { type: 'array' },
  },
  $defs: { n: { type: 'integer' } },
});

test.each(['{}', '{"text": "007", "n": 2026010100000000001, "flag": false, "list": [{"a": "b\\nc"}]}'])(
  '%s passes through the form unchanged',
  (input) => {
    expect(fields.map(({ control }) => control)).toEqual(['text', 'number', 'choice', 'json']);
    expect(parseJson(toInput(fields, toTexts(fields, input)!))).toEqual(parseJson(input));
  },
);

test.each([
  '{"other": 1}',
  '{"text": ""}',
  '{"text": 7}',
  '{"text": "a\\r\\nb"}',
  '{"flag": null}',
  '[]',
  '{',
])('the form does not take %s, which it would change', (input) => {
  expect(toTexts(fields, input)).toBeUndefined();
});

test("a field's text cannot add another argument", () => {
  expect(parseJson(toInput(fields, ['', '1, "flag": true']))).toEqual({ n: '1, "flag": true' });
});

test('hidden characters and rare errors stay visible', () => {
  expect(showInvisible('a\u202eb\u{e0041}')).toBe('a\\u202eb\\udb40\\udc41');
  expect([percent(1, 1e6), percent(999_999, 1e6), percent(0, 5)]).toEqual(['<0.1%', '>99.9%', '0%']);
});
