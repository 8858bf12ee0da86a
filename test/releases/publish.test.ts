import { once } from 'node:events';
import { existsSync, linkSync, readdirSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, describe, expect, inject, onTestFinished, test } from 'vitest';
import { packFolder } from '../../src/catalog/archive.ts';
import { ARCHIVE_LIMITS } from '../../src/catalog/limits.ts';
import { RELEASE_LIMITS } from '../../src/releases/limits.ts';
import { tempFolder, writeFiles } from '../support/files.ts';
import { listenOnLoopback } from '../support/loopback.ts';
import { bearer, startService, type TestService } from '../support/service.ts';
import { API, API_ENV, operate, tarGz, versioned, workflow, zip } from './support.ts';

let service: TestService;
let ops: ReturnType<typeof operate>;

beforeAll(async () => {
  service = await startService({ skills: versioned('local', '1.0.0'), env: API_ENV });
  ops = operate(service);
});
afterAll(() => service.close());

const casesOf = (folder: string, ...cases: object[]) => ({
  [`${folder}/tests/cases.json`]: JSON.stringify(cases),
});

/** Expects a rejection that leaves no skill and no file behind, and returns the error. */
async function rejected(archive: Buffer) {
  const root = join(service.dataDir, 'versions');
  const state = async () => [
    existsSync(root) ? readdirSync(root) : [],
    await ops.get('/v1/skills'),
    await ops.get('/v1/packs'),
  ];
  const before = await state();
  const { body } = await ops.upload(archive);
  expect(await state()).toEqual(before);
  expect(JSON.stringify(body)).not.toContain(service.dataDir);
  return body.error;
}

describe('a version', () => {
  test('of a new id is served immediately, and is immutable', async () => {
    const first = await ops.upload(tarGz(versioned('fresh', '1.0.0')));
    expect(first).toMatchObject({
      status: 201,
      body: { skills: [{ id: 'fresh', status: 'published', stable: '1.0.0' }] },
    });
    expect(await ops.served('fresh')).toBe('1.0.0');
    const again = await ops.upload(await zip(versioned('fresh', '1.0.0')));
    expect(again).toMatchObject({
      status: 200,
      body: { skills: [{ status: 'unchanged', digest: first.body.skills[0].digest }] },
    });
    expect(await rejected(tarGz(versioned('fresh', '1.0.0', 'return 1;')))).toMatchObject({
      code: 'CONFLICT',
    });
    expect(await rejected(tarGz(versioned('local', '1.0.0', 'return 1;')))).toMatchObject({
      code: 'CONFLICT',
    });
  });

  test('of an existing id receives only the calls that request it exactly', async () => {
    await ops.publish(versioned('local', '1.1.0'));
    const refs = ['local', 'local@^1', 'local@*', 'local@1.1', 'local@1.1.0'];
    expect(await Promise.all(refs.map((ref) => ops.served(ref)))).toEqual([
      '1.0.0',
      '1.0.0',
      '1.0.0',
      'SKILL_NOT_FOUND',
      '1.1.0',
    ]);
    await ops.release('local', { stable: '1.1.0' });
    expect(await Promise.all(refs.map((ref) => ops.served(ref)))).toEqual(refs.map(() => '1.1.0'));
  });

  test('takes precedence over a later folder with the same version number', async () => {
    await ops.publish(versioned('claimed', '1.0.0'));
    await service.write(versioned('claimed', '1.0.0', "return { v: 'folder' };"));
    expect((await service.invoke('claimed', {}, API)).data).toEqual({ v: '1.0.0' });
    expect(JSON.stringify(await ops.get('/v1/problems'))).toContain(
      'claimed@1.0.0 is published with different files',
    );
  });

  test('can be uploaded as a form, with macOS metadata and non-ASCII file names', async () => {
    const read =
      "return (await import('node:fs')).readFileSync(new URL('价 格.txt', import.meta.url), 'utf8');";
    const files = {
      ...versioned('formed', '1.0.0', read),
      'formed-1.0.0/价 格.txt': '九',
      '__MACOSX/._formed-1.0.0': 'x',
    };
    const body = new FormData();
    body.set('archive', new Blob([await zip(files)]), 'formed.zip');
    const response = await fetch(`${service.url}/v1/skills`, {
      method: 'POST',
      body,
      headers: bearer(service.adminKey),
    });
    expect(response.status).toBe(201);
    expect((await service.invoke('formed', {}, API)).data).toBe('九');
  });

  test('is packed from a folder without ignored files', async () => {
    const root = writeFiles(tempFolder(), {
      ...versioned('packed', '1.0.0'),
      'packed-1.0.0/@a': 'x',
      'packed-1.0.0/node_modules/x/skill.yaml': ':',
    });
    linkSync(join(root, 'packed-1.0.0/@a'), join(root, 'packed-1.0.0/b'));
    expect((await ops.upload(await packFolder(join(root, 'packed-1.0.0')))).status).toBe(201);
    expect(await ops.served('packed')).toBe('1.0.0');
  });

  test('needs the admin key', async () => {
    const { status } = await service.request('POST', '/v1/skills', tarGz(versioned('sly', '1.0.0')), API);
    expect([status, await ops.served('sly')]).toEqual([403, 'SKILL_NOT_FOUND']);
  });
});

describe('the checks', () => {
  test.each([
    [
      'a manifest that does not load',
      { 'x/skill.yaml': 'id: x\ndescription: X.\ntimeout: [', 'x/exec.js': '' },
      /x\/skill\.yaml:3/,
    ],
    ['code that does not parse', versioned('x', '1.0.0', 'return {'), /lint[^]*exec\.mjs/],
    [
      'a failing case',
      { ...versioned('x', '1.0.0'), ...casesOf('x-1.0.0', { name: 'two', input: {}, output: 2 }) },
      /cases failed[^]*two/,
    ],
    ['a step that does not exist', workflow('x', '1.0.0', 'nowhere'), /unknown skill "nowhere"/],
    [
      'a grant that the policy forbids',
      versioned('x', '1.0.0', '', 'permissions: {env: [SKILLHOST_ADMIN_KEY]}'),
      /SKILLHOST_ADMIN_KEY/,
    ],
    [
      'a skill with no id',
      { 'skill.yaml': 'description: X.', 'exec.js': 'export const run = () => 1' },
      /no id/,
    ],
    ['no skill', { 'README.md': 'x' }, /contains no skill/],
  ])('reject %s', async (_, files, message) => {
    expect(await rejected(tarGz(files))).toMatchObject({
      code: 'INVALID_PARAMS',
      message: expect.stringMatching(message),
    });
  });

  test('run cases with effects off, and skip one that needs them', async () => {
    const out = tempFolder();
    const body = `(await import('node:fs')).writeFileSync(${JSON.stringify(join(out, 'paid'))}, 'x'); return 1;`;
    const files = {
      ...versioned('payer', '1.0.0', body, `permissions: {write: ["${out}"]}`),
      ...casesOf('payer-1.0.0', { input: {} }),
    };
    expect((await ops.publish(files)).cases).toMatchObject([{ status: 'skipped' }]);
    expect(readdirSync(out)).toEqual([]);
    expect(await ops.served('payer')).toBe('1.0.0');
    expect(readdirSync(out)).toEqual(['paid']);
  });

  test.skipIf(!inject('canConfine'))(
    'leave no worker behind that reads the temporary upload folder',
    async () => {
      const read =
        "return (await import('node:fs')).readFileSync(new URL('a.txt', import.meta.url), 'utf8');";
      const files = {
        ...versioned('reader', '1.0.0', read),
        'reader-1.0.0/a.txt': 'a',
        ...casesOf('reader-1.0.0', { input: {}, output: 'a' }),
      };
      expect((await ops.publish(files)).cases).toMatchObject([
        { status: 'passed', file: 'reader-1.0.0/tests/cases.json' },
      ]);
      expect((await service.invoke('reader', {}, API)).data).toBe('a');
    },
  );
});

test('a slow check does not block other admin writes, and the publish queue is bounded', async () => {
  const outside = createServer();
  onTestFinished(() => outside.close().closeAllConnections());
  const host = `127.0.0.1:${await listenOnLoopback(outside)}`;
  const files = versioned(
    'slow',
    '1.0.0',
    `await fetch('http://${host}'); return 1;`,
    `timeout: 60s\npermissions: {network: ["${host}"]}`,
  );
  const slow = ops.publish({ ...files, ...casesOf('slow-1.0.0', { input: {} }) });
  const [, response] = await once(outside, 'request');
  await ops.agent('meanwhile', {});
  const others = Array.from({ length: RELEASE_LIMITS.waitingPublishes + 1 }, () =>
    ops.upload(Buffer.from('x')),
  );
  expect((await Promise.race(others)).body.error.code).toBe('OVERLOADED');
  response.end();
  await Promise.all([slow, ...others]);
  expect([(await ops.get('/v1/skills/slow')).version, (await ops.get('/v1/agents/meanwhile')).name]).toEqual([
    '1.0.0',
    'meanwhile',
  ]);
});

describe('an archive is rejected and leaves nothing behind', () => {
  const good = versioned('x', '1.0.0');
  const renamed = async (from: string, to: string) =>
    Buffer.from((await zip({ ...good, [from]: 'x' })).toString('latin1').replaceAll(from, to), 'latin1');
  const many = Array.from({ length: ARCHIVE_LIMITS.files + 1 }, (_, n) => ({ path: `x-1.0.0/${n}` }));

  test.each<[string, () => Buffer | Promise<Buffer>, RegExp]>([
    [
      'a symbolic link',
      () => tarGz(good, { path: 'x-1.0.0/l', type: 'SymbolicLink', linkpath: 'exec.mjs' }),
      /link/,
    ],
    [
      'a hard link',
      () => tarGz(good, { path: 'x-1.0.0/l', type: 'Link', linkpath: 'x-1.0.0/exec.mjs' }),
      /link/,
    ],
    ['a pipe', () => tarGz(good, { path: 'x-1.0.0/p', type: 'FIFO' }), /special/],
    ['a path above it', () => tarGz(good, { path: 'x-1.0.0/../../up' }), /outside/],
    ['an absolute path', () => tarGz(good, { path: join(tempFolder(), 'up') }), /outside/],
    ['a path twice', () => tarGz(good, { path: './x-1.0.0/exec.mjs' }), /twice/],
    ['a file below a file', () => tarGz(good, { path: 'x-1.0.0/exec.mjs/y' }), /conflicts/],
    ['a link in a zip', () => zip({ ...good, l: 'exec.mjs' }, { l: 0o120777 }), /link/],
    ['a path above a zip', () => renamed('AA/up', '..\\up'), /outside/],
    ['its end cut off', () => tarGz(good).subarray(0, -30), /not a complete/],
    ['two layers of gzip', () => gzipSync(tarGz(good)), /no tar/],
    ['no archive at all', () => Buffer.from('{"id": "x"}'), /not a complete/],
  ])('with %s', async (_, make, message) => {
    expect(await rejected(await make())).toMatchObject({
      code: 'INVALID_PARAMS',
      message: expect.stringMatching(message),
    });
  });

  test.each<[string, () => Buffer | Promise<Buffer>]>([
    ['too large a body', () => Buffer.alloc(ARCHIVE_LIMITS.packedBytes + 1)],
    ['too many files', () => tarGz(good, ...many)],
    ['too many bytes in a tar', () => Buffer.concat(Array(200).fill(gzipSync(Buffer.alloc(2 ** 20))))],
    ['too many bytes in a zip', () => zip({ ...good, big: Buffer.alloc(ARCHIVE_LIMITS.unpackedBytes) })],
  ])('with %s', async (_, make) => {
    expect(await rejected(await make())).toMatchObject({ code: 'TOO_LARGE' });
  });
});

describe('a pack', () => {
  const members = {
    ...versioned('pick', '1.0.0', undefined, 'internal: true'),
    ...workflow('ship', '1.0.0', 'pick'),
  };
  const pack = { 'pack.yaml': '\uFEFFname: shipping\r\nversion: 1.10\r\n', ...members };

  test('is rejected entirely if one member is invalid', async () => {
    expect(await rejected(tarGz({ ...pack, ...versioned('bad', '1.0.0', '{') }))).toMatchObject({
      code: 'INVALID_PARAMS',
    });
    expect(await rejected(tarGz({ ...pack, ...versioned('local', '1.0.0', '') }))).toMatchObject({
      code: 'CONFLICT',
    });
  });

  test('is installed and removed as a unit', async () => {
    expect(await ops.publish(pack)).toMatchObject({ pack: 'shipping@1.10' });
    expect(await ops.get('/v1/packs')).toMatchObject({
      packs: [{ name: 'shipping', skills: [{ id: 'pick' }, { id: 'ship' }] }],
    });
    expect([await ops.served('ship'), await ops.served('pick')]).toEqual(['1.0.0', 'SKILL_NOT_FOUND']);
    expect((await service.admin('DELETE', '/v1/skills/ship/versions/1.0.0')).body.error.message).toContain(
      'shipping',
    );

    await ops.agent('courier', { ship: '1' });
    expect((await service.admin('DELETE', '/v1/packs/shipping')).body.error).toMatchObject({
      code: 'CONFLICT',
      message: expect.stringContaining('courier'),
    });
    await service.admin('DELETE', '/v1/agents/courier');
    expect((await service.admin('DELETE', '/v1/packs/shipping')).body.removed).toHaveLength(2);
    expect([await ops.served('ship'), await ops.get('/v1/packs')]).toEqual([
      'SKILL_NOT_FOUND',
      { packs: [] },
    ]);
  });
});
