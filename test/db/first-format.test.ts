import { test } from 'vitest';
import { copyOfFirstFormat, expectFirstFormat } from './first-format.ts';

test('a data folder in format 1 opens with all of its data', () =>
  expectFirstFormat({ data: copyOfFirstFormat() }));
