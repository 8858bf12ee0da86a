import { test } from 'vitest';
import { copyOfFormat, expectFormat, FORMATS } from './formats.ts';

test.each(FORMATS)('a data folder in format %i opens with all of its data', (format) =>
  expectFormat(format, { data: copyOfFormat(format) }),
);
