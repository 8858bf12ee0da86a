import { createServer, request } from 'node:http';
import { join } from 'node:path';
import type { Browser, Page } from 'playwright-core';
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test } from 'vitest';
import { packageRoot } from '../../../src/core/files.ts';
import { parseJson } from '../../../src/core/json.ts';
import { startProvider } from '../../auth/provider.ts';
import { launchBrowser } from '../../support/browser.ts';
import { codeSkill, tempFolder, writeFiles } from '../../support/files.ts';
import { listenOnLoopback, reservePort } from '../../support/loopback.ts';
import { ADMIN_KEY, bearer, startService } from '../../support/service.ts';
import {
  API,
  button,
  confirm,
  type ConsoleService,
  download,
  expectNoFaults,
  LONG_INTEGER,
  newPage,
  PHONE,
  quoteArchive,
  shows,
  signIn,
  startConsoleService,
} from './support.ts';

let browser: Browser;
let s: ConsoleService;
let page: Page;
const open = (address: string) => page.goto(`${s.url}/console/#/${address}`);

beforeAll(async () => {
  [browser, s] = await Promise.all([launchBrowser(), startConsoleService()]);
  page = await newPage(browser);
  await page.goto((await s.admin('POST', '/v1/sign-in-links')).body.url);
  await shows(page, 'No calls in the last hour');
}, 120_000);
afterAll(() => Promise.all([browser.close(), s.close()]));
afterEach(expectNoFaults);

test('a double click runs a skill once, and a long integer stays exact in the form, the call and its test case', async () => {
  await open('skills/markup');
  await page.getByLabel('n integer').fill(LONG_INTEGER);
  await button(page, 'Run skill').dblclick({ delay: 150 });
  await shows(page, `"n": ${LONG_INTEGER}`);
  expect((await s.get('/v1/calls?skill=markup')).calls).toHaveLength(1);
  await page.getByRole('link', { name: 'Timeline and logs' }).click();
  const { text } = await download(page, () => button(page, 'Save as test case').click());
  expect(parseJson(text)).toMatchObject([
    { input: { n: BigInt(LONG_INTEGER) }, output: { n: BigInt(LONG_INTEGER) } },
  ]);
  await page.getByRole('link', { name: 'Edit and run' }).click();
  await page.getByLabel('n integer').fill('many');
  await page.keyboard.press('Enter');
  await shows(page, 'INVALID_PARAMS');
});

test('the form uploads a file, and offers the file that the skill made', async () => {
  await open('skills/shout');
  await page
    .getByLabel('Files')
    .setInputFiles({ name: 'note.txt', mimeType: 'text/plain', buffer: Buffer.from('quiet') });
  await button(page, 'Run skill').click();
  expect(await download(page, () => page.getByRole('link', { name: 'loud #1.txt' }).click())).toEqual({
    name: 'loud #1.txt',
    text: 'QUIET',
  });
});

test('search narrows the catalog, and a routed sentence leads to a filled form', async () => {
  // With no model, the arguments are extracted by rules.
  const local = await startService({ settings: { skills: [`${packageRoot}/skills`] } });
  const page = await newPage(browser);
  onTestFinished(async () => void (await Promise.all([page.close(), local.close()])));
  await page.goto(`${local.url}/console/#/skills`);
  await page.getByLabel('Search skills').fill('spreadsheet csv');
  await expect.poll(() => page.locator('tbody tr a').allTextContents()).toEqual(['export_report 1.0.0']);
  await page.getByLabel('What a user might say').fill(`order analysis for ${LONG_INTEGER}`);
  await page.keyboard.press('Enter');
  await page.getByRole('link', { name: 'Open with these arguments' }).click();
  expect(await page.getByLabel('order_id').inputValue()).toBe(LONG_INTEGER);
});

test('a job shows its progress and logs as it runs, and can be cancelled', async () => {
  await open('skills/slow');
  await button(page, 'Run skill').click();
  await shows(page, '40% · Reading page 4 of 10');
  await shows(page, 'opened the file');
  await button(page, 'Cancel job').click();
  await confirm(page, 'Cancel job');
  await shows(page, /^CANCELLED$/);
  const { id } = await s.call('slow');
  await open('jobs?skill=slow');
  await button(page, 'Cancel jobs').click();
  await confirm(page, 'Cancel jobs');
  await shows(page, 'Cancelled 1 job.');
  expect((await s.get(`/v1/invocations/${id}?wait=20`)).status).toBe('cancelled');
});

test("an approval's link leads through sign-in to a decision on a phone", async () => {
  const { id, approval } = await s.call('guarded', { to: 'a\u202eb' });
  const phone = await newPage(browser, PHONE);
  await phone.goto(new URL(approval.url, s.url).href);
  await phone.getByLabel('Key').fill('wrong');
  await button(phone, 'Sign in').click();
  await shows(phone, 'did not accept this key');
  await signIn(phone, await s.createKey('on_call', 'approver'));
  await shows(phone, 'a\\u202eb');
  await phone.getByLabel('Comment').fill('Checked');
  await button(phone, 'Approve').dblclick();
  await shows(phone, 'key:on_call');
  expect((await s.get(`/v1/invocations/${id}?wait=20`)).status).toBe('succeeded');
  expect((await s.get(`/v1/approvals/${approval.id}`)).comment).toBe('Checked');

  const denied = await s.call('guarded');
  await phone.goto(new URL(denied.approval.url, s.url).href);
  await button(phone, 'Deny').click();
  expect((await s.get(`/v1/invocations/${denied.id}?wait=20`)).error.code).toBe('APPROVAL_DENIED');

  await s.admin('DELETE', '/v1/keys/on_call');
  await phone.goto(`${s.url}/console/#/jobs`);
  await shows(phone, 'Sign in to skillhost');
  await phone.close();
});

test('a review refuses a wrong correction and accepts a right one', async () => {
  await s.call('label', { text: 'a late parcel' });
  await open('reviews');
  await page.getByRole('link', { name: 'label' }).click();
  await button(page, 'Resolve').click();
  await shows(page, 'INVALID_PARAMS');
  await page.getByLabel('The correct output').fill('{"label": "late"}');
  await button(page, 'Resolve').click();
  const { text } = await download(page, () => button(page, 'Save as test case').click());
  expect(JSON.parse(text)).toMatchObject([{ output: { label: 'late' } }]);
});

test('a version is published, replayed against, shadowed, tried as a canary, promoted and rolled back', async () => {
  await s.publish(
    quoteArchive('1.0.0', 'if (kg > 100) throw new Error("no tariff"); return { price: kg * 2 }'),
  );
  const failed = await s.call('quote', { kg: 500 });
  await open('releases');
  await button(page, 'Publish an archive').click();
  await page
    .getByLabel('Archive')
    .locator('visible=true')
    .last()
    .setInputFiles({
      name: 'q.tgz',
      mimeType: 'application/gzip',
      buffer: quoteArchive('2.0.0', 'return { price: kg * 3 }'),
    });
  await confirm(page, 'Publish');
  await page.getByRole('dialog').getByText('Published').waitFor();

  await open(`calls/${failed.id}`);
  await button(page, 'Replay').click();
  await page.getByLabel('Version to run').fill('quote@2.0.0');
  await confirm(page, 'Replay');
  await shows(page, 'Against quote@2.0.0: 1 fixed');

  await open('releases/quote');
  await button(page, 'Shadow').click();
  await confirm(page, 'Set shadow');
  await shows(page, '2.0.0 at 100%');
  await s.call('quote', { kg: 20 });
  await expect.poll(() => page.locator('del, ins').allTextContents()).toEqual(['40', '60']);

  await button(page, 'Canary').click();
  await page.getByLabel('Percent of calls').fill('100');
  await s.admin('PUT', '/v1/skills/quote/release', { stable: '1.0.0' });
  await confirm(page, 'Set canary');
  await shows(page, 'CONFLICT');
  await expect.poll(() => page.locator('.figures dd').allTextContents()).toEqual(['1.0.0', 'None', 'None']);
  await page.keyboard.press('Escape');
  await button(page, 'Canary').click();
  await page.getByLabel('Percent of calls').fill('100');
  await confirm(page, 'Set canary');
  await shows(page, '2.0.0 is the canary');
  await s.call('quote', { kg: 1 });
  await page.reload();
  const traffic = page.getByRole('region', { name: 'Traffic by version' }).locator('td:first-child');
  await expect.poll(() => traffic.allTextContents()).toEqual(['1.0.0 Stable', '2.0.0 Canary']);

  await button(page, 'Promote').click();
  await confirm(page, 'Promote');
  await expect.poll(() => page.locator('.figures dd').allTextContents()).toEqual(['2.0.0', 'None', 'None']);
  await button(page, 'Roll back').click();
  await confirm(page, 'Roll back');
  await shows(page, 'Rolled back. 1.0.0 is stable.');
  expect((await s.get('/v1/audit?action=rollback')).entries).toHaveLength(1);
});

test('a review can be dismissed', async () => {
  await s.call('label', { text: 'another parcel' });
  await open('reviews');
  await page.getByRole('link', { name: 'label' }).click();
  await button(page, 'Dismiss').click();
  await confirm(page, 'Dismiss');
  await shows(page, 'The review was dismissed.');
  expect((await s.get('/v1/reviews?status=dismissed')).reviews).toHaveLength(1);
});

test('jobs are paused and resumed by filter', async () => {
  const { id } = await s.call('guarded', { to: 'paused' });
  await open('jobs?skill=guarded');
  for (const [action, paused] of [
    ['Pause jobs', true],
    ['Resume jobs', undefined],
  ] as const) {
    await button(page, action).click();
    await confirm(page, action);
    await expect.poll(async () => (await s.get(`/v1/invocations/${id}`)).paused).toBe(paused);
  }
});

test('a failed call lists its effects', async () => {
  await open(`calls/${(await s.call('half_done')).id}`);
  await page.getByRole('row', { name: /half_done unknown/i }).waitFor();
});

test('a version is revoked and reinstated', async () => {
  await open('releases/query_order_status');
  const row = page.getByRole('row', { name: /^1\.0\.0/ });
  for (const [action, success] of [
    ['Revoke', false],
    ['Reinstate', true],
  ] as const) {
    await row.getByRole('button', { name: action }).click();
    await confirm(page, action);
    await expect
      .poll(async () => (await s.call('query_order_status@1', { order_id: LONG_INTEGER })).success)
      .toBe(success);
  }
});

test("the phone's menu leads to a page, and the chosen theme outlasts a reload", async () => {
  const phone = await newPage(browser, PHONE);
  await phone.goto(`${s.url}/console/`);
  await signIn(phone, ADMIN_KEY);
  await button(phone, 'Menu').click();
  await button(phone, 'Switch theme').click();
  await phone.getByRole('link', { name: 'Audit log' }).click();
  await phone.reload();
  await phone.getByRole('heading', { name: 'Audit log' }).waitFor();
  expect(await phone.locator('html').getAttribute('data-theme')).toBe('dark');
});

test('agents and keys are managed by keyboard, and their keys work', async () => {
  const shownKey = async () => bearer((await page.getByRole('dialog').locator('pre').textContent())!);
  await open('agents');
  await button(page, 'New agent').press('Enter');
  await page.getByRole('dialog').waitFor();
  for (const key of [...'bot', 'Tab', ...'markup', 'Tab', 'Tab', 'Tab', 'Enter'])
    await page.keyboard.press(key);
  const first = await shownKey();
  expect((await s.invoke('markup', {}, first)).success).toBe(true);
  await page.keyboard.press('Escape');
  await button(page, 'Edit').click();
  await page.getByRole('dialog').getByLabel('Skills').fill('markup\ndays_between@1');
  await confirm(page, 'Save');
  await shows(page, 'days_between@1.0.0');
  await button(page, 'Rotate key').click();
  await confirm(page, 'Rotate key');
  expect((await s.invoke('markup', {}, await shownKey())).success).toBe(true);
  expect((await s.invoke('markup', {}, first)).error.code).toBe('UNAUTHORIZED');
  await button(page, 'Done').click();
  await button(page, 'Delete').click();
  await confirm(page, 'Delete');
  await shows(page, 'No agents to show');

  await open('keys');
  await button(page, 'New key').click();
  await page.getByRole('dialog').getByLabel('Name').fill('auditor');
  await confirm(page, 'Create');
  expect((await s.request('GET', '/v1/session', undefined, await shownKey())).body.caller.role).toBe(
    'viewer',
  );
  await button(page, 'Done').click();
  await page.getByRole('row', { name: 'auditor' }).getByRole('button').click();
  await confirm(page, 'Revoke');
  await shows(page, 'was revoked');
  await open('audit?subject=auditor');
  await expect
    .poll(() => page.locator('td:first-child').allTextContents())
    .toEqual(['key.revoke', 'key.create']);
});

test("a workspace's file downloads, and the workspace can be deleted", async () => {
  const { id } = (await s.request('POST', '/v1/workspaces', { files: { 'a/b.txt': 'hi' } }, API)).body;
  await open(`workspaces/${id}`);
  expect((await download(page, () => page.getByRole('link', { name: 'a/b.txt' }).click())).text).toBe('hi');
  await button(page, 'Delete').click();
  await confirm(page, 'Delete');
  await shows(page, 'No workspaces to show');
});

test('a page says when the service cannot be reached, and recovers', async () => {
  await page.context().setOffline(true);
  await open('keys');
  await shows(page, 'cannot be reached');
  await page.context().setOffline(false);
  await button(page, 'Try again').click();
  await shows(page, 'No named keys');
});

test('without a key on loopback, a long catalog is paged and a skill runs', async () => {
  const skills = Object.assign(
    {},
    ...Array.from({ length: 60 }, (_, index) =>
      codeSkill(`s${index + 10}`, 'export const run = () => "ran";'),
    ),
  );
  const local = await startService({ skills });
  const visitor = await newPage(browser);
  onTestFinished(async () => void (await Promise.all([visitor.close(), local.close()])));
  await visitor.goto(`${local.url}/auth/link?token=used`);
  await shows(visitor, 'This link has expired');
  await visitor.getByRole('link', { name: 'without signing in' }).click();
  await expect.poll(() => visitor.locator('tbody tr').count()).toBe(50);
  await button(visitor, 'Next').click();
  await visitor.getByRole('link', { name: 's69' }).click();
  await button(visitor, 'Run skill').click();
  await shows(visitor, '"ran"');
});

test("behind a proxy's path prefix, single sign-on returns to the page that was asked for, and sign-out ends it", async () => {
  const port = await reservePort();
  const proxy = createServer((incoming, outgoing) => {
    const { method, headers, url = '' } = incoming;
    if (!url.startsWith('/ai/')) return void outgoing.writeHead(404).end();
    incoming.pipe(
      request(`http://127.0.0.1:${port}${url.slice(3)}`, { method, headers }, (answer) =>
        answer.pipe(outgoing.writeHead(answer.statusCode!, answer.headers)),
      ),
    );
  });
  const publicUrl = `http://127.0.0.1:${await listenOnLoopback(proxy)}/ai`;
  const provider = await startProvider([
    { client_id: 'console', client_secret: 'shh', redirect_uris: [`${publicUrl}/auth/callback`] },
  ]);
  const policy = join(
    writeFiles(tempFolder(), { 'policy.yaml': 'oauth: [{claim: sub, value: sam, role: approver}]' }),
    'policy.yaml',
  );
  const env = {
    SKILLHOST_OAUTH_ISSUER: provider.issuer,
    SKILLHOST_OAUTH_SCOPES: 'skills',
    SKILLHOST_OAUTH_CLIENT_ID: 'console',
    SKILLHOST_OAUTH_CLIENT_SECRET: 'shh',
  };
  const service = await startService({
    skills: codeSkill('guarded', 'export const run = () => 1;', 'approval: required'),
    env,
    settings: { policy, port, publicUrl },
  });
  const visitor = await newPage(browser);
  onTestFinished(async () => {
    await visitor.close();
    proxy.close().closeAllConnections();
    provider.close();
    await service.close();
  });
  await visitor.goto((await service.invoke('guarded', {}, bearer(ADMIN_KEY))).approval.url);
  await visitor.getByRole('link', { name: 'single sign-on' }).click();
  await button(visitor, 'Approve').click();
  await shows(visitor, 'user:sam');
  await button(visitor, 'Sign out').click();
  await shows(visitor, 'Sign in to skillhost');
});

test('on plain HTTP under a host name, where browsers offer fewer functions, a long integer is still exact', async () => {
  const remote = await launchBrowser('--host-resolver-rules=MAP console.test 127.0.0.1', '--no-proxy-server');
  onTestFinished(() => remote.close());
  const visitor = await newPage(remote);
  await visitor.goto(`${s.url.replace('127.0.0.1', 'console.test')}/console/#/skills/markup`);
  expect(await visitor.evaluate('isSecureContext')).toBe(false);
  await signIn(visitor, ADMIN_KEY);
  await visitor.getByLabel('n integer').fill(LONG_INTEGER);
  await visitor.keyboard.press('Enter');
  await shows(visitor, `"n": ${LONG_INTEGER}`);
});
