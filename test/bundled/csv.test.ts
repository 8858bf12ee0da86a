import { afterAll, beforeAll, expect, test } from 'vitest';
import { packageRoot } from '../../src/core/files.ts';
import { INVOKE_LIMITS } from '../../src/invoke/limits.ts';
import { startService, type TestService } from '../support/service.ts';

const IMPORT = '/v1/skills/import_records/invoke';
let s: TestService;
beforeAll(async () => void (s = await startService({ settings: { skills: [`${packageRoot}/skills`] } })));
afterAll(() => s.close());

const download = async (result: any) => (await s.request('GET', result.files[0].url)).body;
const importFile = async (content: string | Buffer) =>
  (
    await s.request('POST', IMPORT, {
      files: { 'a b.csv': { base64: Buffer.from(content).toString('base64') } },
    })
  ).body;

test('an exported formula stays text, and a negative number a number', async () => {
  const rows = [
    { '=name': '=1+1', n: -2 },
    { '=name': ' @SUM(A1)', n: 2026010100000000001n },
    { '=name': 'a;=1+1' },
  ];
  expect(await download(await s.invoke('export_report', { rows }))).toBe(
    `"'=name","n"\r\n"'=1+1",-2\r\n"' @SUM(A1)",2026010100000000001\r\n"a;=1+1",""\r\n`,
  );
});

test('an export and an import use one file name at once, 200 times, with no mix-up', async () => {
  const pair = async (round: number) => {
    const [exported, imported] = await Promise.all([
      s.invoke('export_report', { rows: [{ out: round }], filename: 'data.csv' }),
      s.request('POST', IMPORT, { input: { filename: 'data.csv' }, files: { 'data.csv': `in\n${round}\n` } }),
    ]);
    expect(await download(exported)).toBe(`"out"\r\n${round}\r\n`);
    expect(imported.body.data.rows).toEqual([{ in: String(round) }]);
  };
  await Promise.all(Array.from({ length: 200 }, (_, round) => pair(round)));
});

test("files_from hands one call its predecessor's files", async () => {
  const rows = [{ item: '茶, "green"', count: 2 }];
  const { id } = await s.invoke('export_report', { rows });
  const { body } = await s.request('POST', IMPORT, {
    input: { types: { count: 'integer' } },
    files_from: id,
  });
  expect(body.data.rows).toEqual(rows);
  expect((await s.request('POST', IMPORT, { files_from: 'req_none' })).body.error.code).toBe('NOT_FOUND');
});

test('multipart carries files and arguments', async () => {
  const { body } = await s.http
    .post(IMPORT)
    .field('input', '{"filename": "in/名单.csv", "types": {"n": "integer"}}')
    .attach('file', Buffer.from('n\n7\n'), { filepath: 'in/名单.csv' })
    .attach('file', Buffer.from('other'), 'other.txt');
  expect(body.data.rows).toEqual([{ n: 7 }]);
});

test.each([
  ['clean', 'item,note\n茶,"a, b"\nRice,\n'],
  ['BOM and CRLF', '\ufeffitem,note\r\n茶,"a, b"\r\nRice,\r\n'],
  ['semicolons', 'item;note\n茶;a, b\nRice;\n'],
  ['tabs', 'item\tnote\n茶\ta, b\nRice\n'],
  ['a separator hint', 'sep=;\nitem;note\n茶;a, b\nRice;\n'],
  ['blank rows and a title', 'Stock\n\nitem,note\n,\n茶,"a, b"\n\nRice,\n,\n'],
  ['spaces and an empty column', 'item , note,\n茶, "a, b",\nRice ,,\n'],
])('reads a CSV: %s', async (_name, content) => {
  const rows = [
    { item: '茶', note: 'a, b' },
    { item: 'Rice', note: '' },
  ];
  expect((await importFile(content)).data).toEqual({ columns: ['item', 'note'], rows, errors: [] });
});

test.each([
  [Buffer.from('item\ncafé', 'latin1'), /not UTF-8/],
  [Buffer.from('item\ntea', 'utf16le'), /not UTF-8/],
  ['a,a\n1,2', /twice/],
])('names the cause when it cannot (%#)', async (content, message) => {
  expect((await importFile(content)).error.message).toMatch(message);
});

test.each([
  { '../out.csv': 'x' },
  { '/etc/out.csv': 'x' },
  { 'a\\..\\..\\b': 'x' },
  { 'a\0b': 'x' },
  { '': 'x' },
  { a: 'x', 'a/b': 'x' },
  { a: 'x', './a': 'y' },
  { ['x'.repeat(300)]: 'x' },
  { a: { base64: 'not base64!' } },
])('refuses files that cannot lie in the request folder (%#)', async (files) => {
  const { status, body } = await s.request('POST', IMPORT, { files });
  expect([status, body.error.message]).toEqual([400, expect.stringMatching(/^files: /)]);
});

test('refuses too many files', async () => {
  const files = Object.fromEntries(
    Array.from({ length: INVOKE_LIMITS.filesPerCall + 1 }, (_, at) => [at, '']),
  );
  expect((await s.request('POST', IMPORT, { files })).status).toBe(413);
});
