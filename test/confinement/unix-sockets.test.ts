import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, inject, onTestFinished, test } from 'vitest';
import { LANDLOCK_ABI } from '../../src/sandbox/confine/kernel/syscalls.ts';
import { createLauncher } from '../../src/sandbox/confine/launcher.ts';
import { codeSkill, tempFolder } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';
import { ATTEMPT, kernelAbi, listener } from './support.ts';

const abi = await kernelAbi();
const SKILL_MD = '# Attempts\n\nTries one thing.';
const OWN_SOCKET = `import os, socket
def run():
    path = os.environ["TMPDIR"] + "/socket"
    with socket.create_server(path, family=socket.AF_UNIX), socket.socket(socket.AF_UNIX) as client:
        return client.connect_ex(path)`;

describe.skipIf(!inject('canConfine'))('Unix sockets', () => {
  const [outside, granted] = [tempFolder(), tempFolder()];
  // Node 20 pads a shorter abstract name, which a client would then miss.
  const addresses = [join(outside, 'socket'), join(granted, 'socket'), `\0${outside}`.padEnd(108, 'x')];
  let servers: Awaited<ReturnType<typeof listener>>[];
  let s: TestService;
  beforeAll(async () => {
    servers = await Promise.all(addresses.map(listener));
    const script = (id: string, grants: string) => ({
      [`${id}/SKILL.md`]: SKILL_MD,
      [`${id}/skill.yaml`]: `permissions: {write: [${granted}], ${grants}}`,
      [`${id}/attempt.py`]: ATTEMPT.python,
    });
    const skills = {
      ...script('plain', ''),
      ...script('online', 'network: true'),
      ...script('browser', 'browser: true'),
      ...codeSkill('own_socket', OWN_SOCKET, 'permissions: {browser: true}'),
    };
    s = await startService({ skills });
  });
  afterAll(async () => {
    for (const server of servers) server.close();
    await s.close();
  });

  for (const id of ['plain', 'online', 'browser'])
    test.skipIf(id === 'browser' && abi < LANDLOCK_ABI.resolveUnix)(
      `a script of the ${id} skill reaches no socket outside, and nothing of the server in /proc`,
      async () => {
        const attempt = async (...args: unknown[]) =>
          JSON.parse(
            (await s.invoke(id, { script: 'attempt.py', args: [JSON.stringify(args)] })).data.stdout,
          );
        for (const address of addresses)
          expect((await attempt('connect_unix', address)).refused, address).toMatch(/EACCES|EPERM/);
        expect(servers.map(({ connections }) => connections)).toEqual([0, 0, 0]);
        for (const file of ['cmdline', 'environ', 'mem', `root${join(s.dataDir, 'skillhost.db')}`])
          expect(await attempt('read', `/proc/${process.pid}/${file}`), file).toEqual({ refused: 'EACCES' });
        if (id !== 'online') expect(await attempt('listen', null)).toEqual({ refused: 'EACCES' });
      },
    );

  test.skipIf(abi < LANDLOCK_ABI.resolveUnix)(
    "with browser: true, they work in the worker's own folder",
    async () => {
      expect(await s.invoke('own_socket')).toMatchObject({ data: 0 });
    },
  );

  test('on an older kernel, a launch for a browser fails and says why', async () => {
    const launcher = await createLauncher({
      confine: true,
      runDir: outside,
      highestAbi: LANDLOCK_ABI.resolveUnix - 1,
    });
    onTestFinished(() => launcher.close());
    const limits = { read: [], write: [], sockets: false, memoryBytes: 2 ** 29, fileBytes: 0 };
    const launch = launcher.launch({
      command: '/bin/true',
      args: [],
      env: {},
      cwd: '/',
      unixSockets: 'browser',
      ...limits,
    });
    await expect(launch).rejects.toMatchObject({
      code: 'UNAVAILABLE',
      message: expect.stringMatching(/Landlock ABI 9.*Unix sockets/),
    });
  });
});

test('the policy can forbid a browser', async () => {
  const policy = join(tempFolder(), 'policy.yaml');
  writeFileSync(policy, 'caps: {permissions: {browser: false}}');
  const s = await startService({
    skills: codeSkill('own_socket', OWN_SOCKET, 'permissions: {browser: true}'),
    settings: { policy },
  });
  onTestFinished(() => s.close());
  expect(s.service.folders.current.problems).toContainEqual(
    expect.objectContaining({
      severity: 'error',
      message: expect.stringContaining('permissions.browser: true'),
    }),
  );
});
