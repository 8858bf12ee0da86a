import { execFileSync } from 'node:child_process';
import { createServer, request } from 'node:http';
import { type Browser, chromium, type Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { packageRoot } from '../../src/core/files.ts';
import { listenOnLoopback } from '../support/loopback.ts';
import { startService } from '../support/service.ts';

const skills = [`${packageRoot}/skills`];
let browser: Browser;
beforeAll(async () => {
  const executablePath =
    process.env.CHROMIUM ?? execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim();
  browser = await chromium.launch({ executablePath, args: ['--disable-quic'] });
});
afterAll(() => browser.close());

async function tryItOut(page: Page, id: string) {
  const operation = page.locator(`#operations-skills-invoke_${id}`);
  await operation.locator('.opblock-summary-control').click();
  await operation.getByRole('button', { name: 'Try it out' }).click();
  const [response] = await Promise.all([
    page.waitForResponse((answer) => answer.url().endsWith(`/${id}/invoke`)),
    operation.getByRole('button', { name: 'Execute' }).click(),
  ]);
  await operation.locator('.live-responses-table').waitFor();
  return response.json();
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
  await page.locator('.auth-container input').fill('api');
  await page.locator('.auth-container button[type=submit]').click();
  await page.locator('.auth-container .btn-done').click();
  const { files } = await tryItOut(page, 'export_report');
  expect(await (await fetch(files[0].url, { headers: { authorization: 'Bearer api' } })).text()).toContain(
    'Tea',
  );
});
