import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import openapiTS, { astToString } from 'openapi-typescript';
import { create } from 'tar';
import ts from 'typescript';
import { expect, onTestFinished, test } from 'vitest';
import { packageRoot } from '../../src/core/files.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';
import { ADMIN_KEY, startService } from '../support/service.ts';

const code = (version: number) => `import { readFileSync, writeFileSync } from 'node:fs';
  export function run({ to }, ctx) {
    writeFileSync('copy.txt', readFileSync('in.txt'));
    ctx.keep('copy.txt');
    return { text: [${version}, to.city, ctx.context.team].join() };
  }`;
const manifest = (version: number) => `version: ${version}.0.0
input_schema: {type: object, required: [to], properties: {to: {$ref: "#/$defs/place"}, extra: {type: object}}, $defs: {place: {type: object, required: [city], properties: {city: {type: string}}}}}
output_schema: {type: object, required: [text], properties: {text: {type: string}}}`;
const skill = (id: string, version: number) =>
  codeSkill(id, code(version), manifest(version), `${id}-${version}`);

// It has no casts, so it compiles only if the document declares everything that it uses.
const PROGRAM = `
import { readFileSync } from 'node:fs';
import createClient from 'openapi-fetch';
import type { paths } from './api.js';

const [baseUrl, key, archive] = process.argv.slice(2);
const client = createClient<paths>({ baseUrl, headers: { authorization: 'Bearer ' + key } });
const input = { to: { city: 'Oslo' }, extra: { any: 1 } };

const accepted = await client.POST('/v1/skills/trip/invoke', {
  params: { query: { version: '1.0.0' }, header: { Prefer: 'respond-async', 'Idempotency-Key': 'once' } },
  body: { input, context: { team: 'body' }, files: { 'in.txt': 'inline' } },
});
const id = accepted.data!.id;
const job = await client.GET('/v1/invocations/{id}', { params: { path: { id }, query: { wait: '30' } } });
const path = job.data!.files![0]!.path;
const file = await client.GET('/v1/invocations/{id}/files/{path}', { params: { path: { id, path } }, parseAs: 'text' });

const uploaded = await client.POST('/v1/skills/trip/invoke', {
  params: { header: { 'X-Skill-Context': '{"team": "header"}' } },
  body: { input: JSON.stringify(input), files: ['uploaded'] },
  bodySerializer(body) {
    const form = new FormData();
    form.set('input', String(body.input));
    form.set('files', new Blob(['uploaded']), 'in.txt');
    return form;
  },
});
const text: string | undefined = uploaded.data && 'success' in uploaded.data ? uploaded.data.data?.text : undefined;

const published = await client.POST('/v1/skills', {
  body: readFileSync(archive!),
  bodySerializer: (body) => body,
  headers: { 'content-type': 'application/octet-stream' },
});

// @ts-expect-error The input is required.
const missing = await client.POST('/v1/skills/trip/invoke', { body: {} });

console.log(JSON.stringify([
  accepted.response.status, job.data?.data, file.data, text, published.data?.skills[0]?.status, missing.error?.error.code,
]));
`;

test('a client generated with openapi-typescript compiles, and can start a job, upload, download and publish', async () => {
  const s = await startService({ skills: { ...skill('trip', 1), ...skill('trip', 2) } });
  // Inside the package, so that the program finds its imports.
  const folder = mkdtempSync(join(packageRoot, '.client-'));
  onTestFinished(() => (rmSync(folder, { recursive: true }), s.close()));
  const types = astToString(await openapiTS(new URL(`${s.url}/openapi.json`)));
  writeFiles(folder, { 'api.d.ts': types, 'main.ts': PROGRAM });
  const archive = join(folder, 'tour.tgz');
  await create({ gzip: true, file: archive, cwd: writeFiles(tempFolder(), skill('tour', 1)) }, ['tour-1']);

  const options = {
    strict: true,
    module: ts.ModuleKind.NodeNext,
    target: ts.ScriptTarget.ES2022,
    types: ['node'],
    skipLibCheck: true,
  };
  const program = ts.createProgram([join(folder, 'main.ts')], options);
  const errors = ts
    .getPreEmitDiagnostics(program)
    .map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, '\n'));
  expect(errors).toEqual([]);
  program.emit();
  const { stdout } = await promisify(execFile)(process.execPath, [
    join(folder, 'main.js'),
    s.url,
    ADMIN_KEY,
    archive,
  ]);
  expect(JSON.parse(stdout)).toEqual([
    202,
    { text: '1,Oslo,body' },
    'inline',
    '2,Oslo,header',
    'published',
    'INVALID_PARAMS',
  ]);
}, 180_000);
