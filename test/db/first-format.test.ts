import { test } from 'vitest';
import { copyOfFirstFormat, expectFirstFormat } from './first-format.ts';

test('a data folder of the first format opens, with all that it holds', () =>
  expectFirstFormat({ data: copyOfFirstFormat() }));
