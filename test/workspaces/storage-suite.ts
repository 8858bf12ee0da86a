import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { MB } from '../../src/core/units.ts';
import { serveCli } from '../support/cli.ts';
import { tempFolder, writeFiles } from '../support/files.ts';
import type { TestService } from '../support/service.ts';
import { createWorkspace, startWithWorkspaces, workspaceAt } from './support.ts';

/** Without `databaseUrl`, the replicas share a data folder. */
export function storageSuite(databaseUrl?: string) {
  let s: TestService;
  beforeAll(async () => {
    const policy = 'workspaces: {size: 12MB, size_per_caller: 40MB}';
    s = await startWithWorkspaces({ policy, settings: { databaseUrl } });
  });
  afterAll(() => s.close());

  const storedChunks = async (id: string) =>
    (
      await s.service.store
        .tables<any>()
        .selectFrom('content_chunks')
        .select('sha256')
        .where('scope', '=', id)
        .execute()
    ).length;

  test('files are uploaded, listed, downloaded and deleted, and a run lists what it changed', async () => {
    const w = await createWorkspace(s, {
      files: { 'a.txt': 'a', 'same.txt': 'same', 'in/b é.bin': { base64: 'AP8=' } },
    });
    expect((await w.send('PUT', '/files/data.json', '{ "kept":  1.0 }')).body).toMatchObject({
      path: 'data.json',
      size: 16,
    });
    await w.send('PUT', '/files/empty');
    const { data, files } = await w.run(
      'bash',
      'cat data.json empty; od -An -tx1 in/*; printf b > a.txt; touch same.txt; echo new > new.txt',
    );
    expect(data.stdout).toBe('{ "kept":  1.0 } 00 ff\n');
    expect(files.map(({ path }: any) => path).sort()).toEqual(['a.txt', 'new.txt']);
    expect((await s.request('GET', files.find(({ path }: any) => path === 'a.txt').url)).body).toBe('b');

    await w.send('DELETE', '/files/in');
    await w.send('PUT', '/files/a.txt', 'uploaded');
    expect(await w.output('bash', 'rm new.txt; cat a.txt; ls')).toBe(
      'uploadeda.txt\ndata.json\nempty\nsame.txt',
    );
    expect(await w.paths()).toEqual(['a.txt', 'data.json', 'empty', 'same.txt']);
    expect((await w.send('GET', '/files/new.txt')).status).toBe(404);
    for (const path of ['..%2Fescape', 'a.txt/below', '%2Fabsolute'])
      expect((await w.send('PUT', `/files/${path}`, 'x')).status, path).toBe(400);
  });

  test('a file whose name an upload could not have can be downloaded and deleted', async () => {
    const w = await createWorkspace(s);
    const { files } = await w.run('bash', String.raw`echo x | tee 'a\b' $'c\nd' '?#%20'`);
    expect(files).toHaveLength(3);
    for (const { url } of files) {
      expect((await s.request('GET', url)).body).toBe('x\n');
      await s.request('DELETE', url);
    }
    expect(await w.paths()).toEqual([]);
  });

  test('a background process sees an upload, and a restored file is stored when it changes', async () => {
    const w = await createWorkspace(s, { files: { old: 'a' } });
    await w.output('bash', '(until [ -e go ]; do sleep 0.02; done; mv go gone) &');
    await w.send('PUT', '/files/go', 'x');
    await expect.poll(w.paths).toEqual(['gone', 'old']);
    await w.run('bash', 'sleep 60', { timeout: 0.2 });
    expect((await w.run('bash', 'printf b | dd of=old conv=notrunc')).files).toMatchObject([{ path: 'old' }]);
  });

  test('quick changes of the same size are all stored', async () => {
    const w = await createWorkspace(s);
    for (const letter of 'abcdefgh')
      expect((await w.run('python', `open("f", "w").write("${letter}")`)).files).toHaveLength(1);
  });

  test("a background process's files are picked up", async () => {
    const w = await createWorkspace(s);
    await w.output('bash', '(sleep 0.1; echo late > late.txt) &');
    await expect.poll(w.paths, { timeout: 20_000 }).toEqual(['late.txt']);
  });

  test('only changed chunks are stored, and unused ones are deleted', async () => {
    const w = await createWorkspace(s);
    await w.send('PUT', '/files/big', randomBytes(3 * MB));
    await w.output('bash', 'cp big copy; echo more >> copy');
    expect(await storedChunks(w.id)).toBe(4);
    await w.output('bash', 'rm copy');
    expect(await storedChunks(w.id)).toBe(3);
    await w.send('DELETE');
    expect(await storedChunks(w.id)).toBe(0);
  });

  test('the server neither reads nor writes through a link', async () => {
    const outside = writeFiles(tempFolder(), { 'secret.txt': 'private' });
    const w = await createWorkspace(s);
    await w.output('bash', `ln -s ${outside}/secret.txt file; ln -s ${outside} folder; mkfifo fifo`);
    expect(await w.paths()).toEqual([]);
    expect((await w.send('GET', '/files/file')).status).toBe(403);
    expect((await w.send('GET', '/files/folder/secret.txt')).status).toBe(404);
    expect((await w.send('PUT', '/files/folder/secret.txt', 'changed')).status).toBe(400);
    await w.send('PUT', '/files/file', 'replaced');
    expect(await w.output('bash', `cat file; stat -c ' %s' ${outside}/secret.txt`)).toBe('replaced 7');
  });

  test('a run or an upload that exceeds the size is refused, and the earlier files stay', async () => {
    const w = await createWorkspace(s, { files: { kept: 'kept' } });
    for (const code of ['head -c 13M /dev/urandom > big', 'head -c 13M /dev/zero > big; sleep 60'])
      expect((await w.run('bash', `rm kept; ${code}`)).error).toMatchObject({
        code: 'RESOURCE_EXCEEDED',
        message: expect.stringContaining('12 MB'),
      });
    expect((await w.send('PUT', '/files/big', randomBytes(13 * MB))).status).toBe(413);
    expect(await storedChunks(w.id)).toBe(1);
    expect((await w.run('bash', 'ls')).data).toMatchObject({ stdout: 'kept\n', restarted: true });
  });

  test("a caller's workspaces have a total size", async () => {
    const all = await Promise.all([1, 2, 3, 4].map(() => createWorkspace(s)));
    const statuses = [];
    for (const w of all) statuses.push((await w.send('PUT', '/files/zeros', Buffer.alloc(11 * MB))).status);
    expect(statuses).toEqual([200, 200, 200, 413]);
    for (const w of all) await w.send('DELETE');
  });

  test('another replica continues a workspace, also after the first was killed', async () => {
    const data = databaseUrl
      ? ['--data', join(tempFolder(), 'data'), '--database-url', databaseUrl]
      : ['--data', s.dataDir];
    const other = await serveCli(['--workspaces', '--skills', s.skillsDir, ...data]);
    onTestFinished(async () => void (await other.stop()));
    const here = await createWorkspace(s, { files: { count: '0' }, skills: ['notes'] });
    const there = workspaceAt(other, here.id);

    const increment = 'n=$(cat count); sleep 0.01; echo $((n + 1)) > count';
    await Promise.all([here, there, here, there].map((w) => w.output('bash', increment)));
    await there.output('bash', 'KEPT=1');
    await here.send('PUT', '/files/uploaded', 'up');
    expect(await there.output('bash', 'echo $KEPT; cat count uploaded')).toBe('1\n4\nup');

    await there.output(
      'bash',
      `mkdir empty; printf '#!/bin/sh\\necho ran' > s; chmod +x s; ln -s s link; (umask 777; echo x > closed); echo x > $'\\xe9'`,
    );
    await other.stop('SIGKILL');
    const { data: after } = await here.run('bash', './link; ls . "$SKILLS_DIR"/notes | grep -v : | xargs');
    expect(after).toMatchObject({
      stdout: 'ran\n%e9 closed count empty link s uploaded SKILL.md scripts\n',
      restarted: true,
    });
  });
}
