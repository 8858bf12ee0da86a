import { createServer, request } from 'node:http';
import type { Browser, Locator, Page } from 'playwright-core';
import { create } from 'tar';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { packageRoot } from '../../src/core/files.ts';
import { launchBrowser } from '../support/browser.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';
import { listenOnLoopback } from '../support/loopback.ts';
import { ADMIN_KEY, startService, type TestService } from '../support/service.ts';

const skills = [`${packageRoot}/skills`];
let browser: Browser;
beforeAll(async () => void (browser = await launchBrowser()));
afterAll(() => browser.close());

async function open(page: Page, id: string) {
  const operation = page.locator(`.opblock[id$="-${id}"]`);
  await operation.locator('.opblock-summary-control').click();
  await operation.getByRole('button', { name: 'Try it out' }).click();
  return operation;
}

async function execute(operation: Locator) {
  const [response] = await Promise.all([
    operation.page().waitForResponse(/\/(v1|mcp)/),
    operation.getByRole('button', { name: 'Execute' }).click(),
  ]);
  await operation.locator('.live-responses-table').waitFor();
  return response;
}

async function tryItOut(page: Page, id: string) {
  return (await execute(await open(page, `invoke_${id}`))).json();
}

async function authorize(page: Page, key: string) {
  await page.locator('.auth-container input').fill(key);
  await page.locator('.auth-container button[type=submit]').click();
}

test('"Try it out" succeeds at the first click for each bundled skill, with nothing from a CDN', async () => {
  const s = await startService({ settings: { skills } });
  onTestFinished(() => s.close());
  const page = await browser.newPage({ viewport: { width: 1200, height: 800 } });
  const origins = new Set<string>();
  page.on('request', (sent) => origins.add(new URL(sent.url()).origin));
  await page.goto(`${s.url}/docs`);
  const { tools } = (await s.http.get('/v1/tools?format=anthropic')).body;
  const { skills: listed } = (await s.http.get('/v1/skills')).body;
  const runnable = listed.filter(({ id }: any) => tools.some(({ name }: any) => name === id));
  expect(runnable.length).toBeGreaterThan(6);
  for (const { id } of runnable) expect(await tryItOut(page, id)).toMatchObject({ skill: id, success: true });
  expect([...origins]).toEqual([s.url]);
}, 180_000);

test("behind a proxy's path prefix, Authorize shows the key's skills and links work", async () => {
  let upstream = '';
  const proxy = createServer((incoming, outgoing) => {
    if (!incoming.url!.startsWith('/ai/skills/')) return void outgoing.writeHead(404).end();
    const { method, headers } = incoming;
    const options = { method, headers: { ...headers, 'x-forwarded-for': '203.0.113.9' } };
    incoming.pipe(
      request(upstream + incoming.url!.slice('/ai/skills'.length), options, (answer) =>
        answer.pipe(outgoing.writeHead(answer.statusCode!, answer.headers)),
      ),
    );
  });
  const publicUrl = `http://127.0.0.1:${await listenOnLoopback(proxy)}/ai/skills`;
  const s = await startService({
    settings: { skills, publicUrl, trustProxy: true },
    env: { SKILLHOST_API_KEY: 'api' },
  });
  upstream = s.url;
  onTestFinished(() => (proxy.close(), s.close()));

  const page = await browser.newPage();
  await page.goto(`${publicUrl}/docs`);
  await page.getByRole('button', { name: 'Authorize', exact: true }).click();
  expect(await page.locator('#operations-skills-invoke_export_report').count()).toBe(0);
  await page.getByText('No skills are shown').waitFor();
  await authorize(page, 'wrong');
  await page.locator('.auth-container').getByText('did not accept this key').waitFor();
  expect(await page.getByText('Authorized', { exact: true }).count()).toBe(0);
  await authorize(page, 'api');
  await page.getByText('Authorized', { exact: true }).waitFor();
  await page.locator('.auth-container .btn-done').click();
  const { files } = await tryItOut(page, 'export_report');
  expect(await (await fetch(files[0].url, { headers: { authorization: 'Bearer api' } })).text()).toContain(
    'Tea',
  );
});

describe('as a new user', () => {
  const LONG = '9007199254740993123';
  const NAME = '100% "sure"; résumé.txt';
  const echo = (version: number) =>
    codeSkill(
      'echo',
      `import { readdirSync, writeFileSync, mkdirSync } from 'node:fs';
       export function run(input, ctx) {
         const files = readdirSync('.');
         mkdirSync('out');
         writeFileSync(${JSON.stringify(`out/${NAME}`)}, 'text');
         ctx.keep(${JSON.stringify(`out/${NAME}`)});
         return { ...input, files };
       }`,
      `version: ${version}.0.0\ninput_schema: {type: object, properties: {id: {type: integer}}}\nexamples: [{input: {id: ${LONG}}}]`,
      `echo-${version}`,
    );
  let s: TestService;
  beforeAll(async () => void (s = await startService({ skills: { ...echo(1), ...echo(2) } })));
  afterAll(() => s.close());

  async function visit() {
    const page = await browser.newPage();
    onTestFinished(() => page.close());
    await page.goto(`${s.url}/docs`);
    return page;
  }

  test('a long integer is sent and shown exactly, and a download keeps its name', async () => {
    const page = await visit();
    const invoke = await open(page, 'invoke_echo');
    const response = await execute(invoke);
    expect(response.request().postData()).toContain(`"id": ${LONG}`);
    expect(await invoke.locator('.live-responses-table').innerText()).toContain(`"id": ${LONG},`);

    const download = await open(page, 'downloadOutputFile');
    await download.getByPlaceholder('id').fill((await response.json()).id);
    await download.getByPlaceholder('path').fill(`out/${NAME}`);
    await execute(download);
    expect(await download.getByText('Download file').getAttribute('download')).toBe(NAME);
  });

  test('a version can be chosen, and a job started', async () => {
    const invoke = await open(await visit(), 'invoke_echo');
    await invoke.locator('[data-param-name="version"] select').selectOption('1.0.0');
    await invoke.locator('[data-param-name="Prefer"] select').selectOption('respond-async');
    const response = await execute(invoke);
    expect([response.status(), (await response.json()).version]).toEqual([202, '1.0.0']);
  });

  test.each(['invoke_echo', 'invokeSkill'])('%s has a file picker, which may stay empty', async (id) => {
    const invoke = await open(await visit(), id);
    await invoke.getByLabel('Request content type').selectOption('multipart/form-data');
    const picker = invoke.locator('input[type=file]');
    await picker.waitFor();
    expect(await (await execute(invoke)).text()).toContain(`{"id":${LONG},"files":[]}`);
    await picker.setInputFiles({ name: 'in.csv', mimeType: 'text/csv', buffer: Buffer.from('a') });
    expect((await (await execute(invoke)).json()).data.files).toEqual(['in.csv']);
  });

  test('an archive can be picked and published, and the examples work', async () => {
    const page = await visit();
    await page.getByRole('button', { name: 'Authorize', exact: true }).click();
    await Promise.all([page.waitForResponse(/docs\/json/), authorize(page, ADMIN_KEY)]);
    await page.locator('.auth-container .btn-done').click();
    for (const id of ['checkOutput', 'runToolCalls', 'sendMcpMessage', 'setRelease', 'replayCalls'])
      expect((await execute(await open(page, id))).status(), id).toBe(200);

    const cwd = writeFiles(tempFolder(), codeSkill('fresh', 'export const run = () => 1;', 'version: 1.0.0'));
    await create({ gzip: true, file: `${cwd}/fresh.tgz`, cwd }, ['fresh']);
    const publish = await open(page, 'publish');
    await publish.locator('input[type=file]').setInputFiles(`${cwd}/fresh.tgz`);
    expect((await execute(publish)).status()).toBe(201);
  }, 180_000);
});
