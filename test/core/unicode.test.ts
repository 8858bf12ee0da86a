import { expect, test } from 'vitest';
import { toNfkc } from '../../src/core/unicode.ts';

test('ordinary text is normalized in full', () => {
  expect(toNfkc('Ｖｉe\u0302\u0323t ｶﾞ ５')).toBe('Việt ガ 5');
});

test.each(['\u0301\u0316', '\u0316\uFF9E'])('a long run of combining marks is cut to 30 (%#)', (marks) => {
  expect(toNfkc(`1${marks.repeat(1000)}2`)).toBe(`1${marks.repeat(15)}2`.normalize('NFKC'));
});
