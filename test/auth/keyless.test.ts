import { get } from 'node:http';
import { afterAll, beforeAll, describe, expect, inject, test } from 'vitest';
import { codeSkill } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';

const NETWORK = 'permissions: {network: true}';
const skills = {
  ...codeSkill('fetches', 'export const run = async ({ url }) => (await fetch(url)).status;', NETWORK),
  ...codeSkill(
    'connects',
    `import urllib.error, urllib.request
def run(url, key=None):
    try:
        return urllib.request.urlopen(urllib.request.Request(url, headers={"authorization": key} if key else {})).status
    except urllib.error.HTTPError as error:
        return error.code`,
    NETWORK,
  ),
  ...codeSkill(
    'spawns',
    `import { execFileSync } from 'node:child_process';
     const script = 'fetch(process.argv[1]).then(({ status }) => console.log(String(status)))';
     export const run = ({ url }) => Number(execFileSync(process.execPath, ['-e', script, url]));`,
    NETWORK,
  ),
};

describe.skipIf(!inject('canConfine'))('a service with no key', () => {
  let s: TestService;
  beforeAll(async () => void (s = await startService({ skills })));
  afterAll(() => s.close());

  test.each(['fetches', 'connects', 'spawns'])(
    'does not take a skill that %s for a local user',
    async (id) => {
      expect((await s.invoke(id, { url: `${s.url}/v1/skills` })).data).toBe(401);
      expect((await s.invoke(id, { url: `${s.url}/healthz` })).data).toBe(200);
    },
  );

  test('still serves a skill that has a key, and a new connection from another program', async () => {
    const url = `${s.url}/v1/skills`;
    expect((await s.invoke('connects', { url, key: `Bearer ${s.adminKey}` })).data).toBe(200);
    const status = await new Promise((resolve) =>
      get(url, { agent: false }, (response) => resolve(response.resume().statusCode)),
    );
    expect(status).toBe(200);
  });
});
