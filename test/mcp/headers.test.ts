import { expect, test } from 'vitest';
import { checkParameterHeaders } from '../../src/mcp/headers.ts';

const check = (value: string | number, header: string) => () =>
  checkParameterHeaders(
    { properties: { a: { 'x-mcp-header': 'A' } } },
    { a: value },
    { 'mcp-param-a': header },
  );

test.each([
  ['é', '=?base64?w6k=?='],
  [42, '42.0'],
  [-7, '-7'],
])('the argument %j matches the header %j', (value, header) => expect(check(value, header)).not.toThrow());

test.each([
  ['é', 'é'],
  [42, '0x2A'],
  [0, '=?base64?IA==?='],
])('the argument %j does not match the header %j', (value, header) =>
  expect(check(value, header)).toThrow('Mcp-Param-A'),
);
