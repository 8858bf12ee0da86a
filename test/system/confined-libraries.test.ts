import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { createServer, type Server } from 'node:https';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, inject, test } from 'vitest';
import { codeSkill, tempFolder } from '../support/files.ts';
import { listenOnLoopback } from '../support/loopback.ts';
import { startService, type TestService } from '../support/service.ts';

const TABLES = `
import numpy, pandas
def run():
    table = pandas.DataFrame({"key": list("aba"), "n": numpy.linalg.solve(numpy.eye(3), [1, 2, 3])})
    table.to_csv("table.csv", index=False)
    noon = pandas.Timestamp("2026-07-01 12:00", tz="UTC").tz_convert("Europe/Paris")
    return {**pandas.read_csv("table.csv").groupby("key").n.sum().to_dict(), "hour": noon.hour}`;
const DRAW = `
import numpy, pandas
def draw():
    return [id(pandas), numpy.random.rand(), float((numpy.ones((300, 300)) @ numpy.ones((300, 300)))[0, 0])]`;
const ZONES = `
import datetime, zoneinfo
def run():
    return datetime.datetime.fromtimestamp(0, zoneinfo.ZoneInfo("Asia/Tokyo")).hour`;
const PYTHON_TLS = `
import ssl, urllib.request
def run(url, ca):
    context = ssl.create_default_context()
    roots = len(context.get_ca_certs())
    context.load_verify_locations(cadata=ca)
    return {"text": urllib.request.urlopen(url, context=context).read().decode(), "roots": roots > 0}`;
const NODE_TLS = `
import { get } from 'node:https';
import { text } from 'node:stream/consumers';
export const run = ({ url, ca }) => new Promise((resolve, reject) => get(url, { ca }, resolve).on('error', reject)).then(text);`;

describe.skipIf(!inject('canConfine'))("the system's Python and its packages, confined", () => {
  let s: TestService;
  let site: Server;
  let request: { url: string; ca: string };

  beforeAll(async () => {
    const cwd = tempFolder();
    const subject = '-subj /CN=localhost -addext subjectAltName=DNS:localhost';
    const args = `req -x509 -newkey rsa:2048 -nodes -keyout key -out cert ${subject}`.split(' ');
    execFileSync('openssl', args, { cwd, stdio: 'ignore' });
    const [key, cert] = ['key', 'cert'].map((name) => readFileSync(join(cwd, name), 'utf8'));
    site = createServer({ key, cert }, (_request, response) => response.end('over TLS'));
    request = { url: `https://localhost:${await listenOnLoopback(site)}/`, ca: cert! };
    const sockets = 'permissions: {network: true}';
    s = await startService({
      env: { SKILLHOST_PYTHON: '/usr/bin/python3' },
      skills: {
        ...codeSkill('tables', TABLES, 'timeout: 50s'),
        ...codeSkill('draws', `${DRAW}\ndef run():\n    return draw()`, 'isolation: fresh\ntimeout: 50s'),
        'drawing/SKILL.md': '---\nname: drawing\ndescription: Draws a number.\n---\nRun draw.py.',
        'drawing/draw.py': `${DRAW}\nprint(draw())`,
        ...codeSkill('zones', ZONES),
        ...codeSkill('python_tls', PYTHON_TLS, sockets),
        ...codeSkill('node_tls', NODE_TLS, sockets),
      },
    });
  });
  afterAll(async () => {
    site.close();
    await s.close();
  });

  test('numpy and pandas', async () => {
    expect(await s.invoke('tables')).toMatchObject({ data: { a: 4, b: 2, hour: 14 } });
  });

  test.each([
    ['fresh calls', async () => (await s.invoke('draws')).data],
    ['scripts', async () => JSON.parse((await s.invoke('drawing', { script: 'draw.py' })).data.stdout)],
  ])("%s inherit pandas, can use BLAS's threads, and draw different numbers", async (_what, draw) => {
    const [first, second] = [await draw(), await draw()];
    expect([second[0], second[2]]).toEqual([first[0], 300]);
    expect(second[1]).not.toBe(first[1]);
  });

  test('time zones', async () => {
    expect(await s.invoke('zones')).toMatchObject({ data: 9 });
  });

  test("name resolution and TLS under network: true, with the system's roots", async () => {
    expect(await s.invoke('python_tls', request)).toMatchObject({ data: { text: 'over TLS', roots: true } });
    expect(await s.invoke('node_tls', request)).toMatchObject({ data: 'over TLS' });
  });
});
