import axe from 'axe-core';
import type { Browser, Page } from 'playwright-core';
import { afterAll, afterEach, beforeAll, expect, test, vi } from 'vitest';
import { launchBrowser } from '../../support/browser.ts';
import { ADMIN_KEY } from '../../support/service.ts';
import {
  API,
  type ConsoleService,
  expectNoFaults,
  LONG_INTEGER,
  MARKUP,
  newPage,
  PHONE,
  quoteArchive,
  shows,
  signIn,
  startConsoleService,
} from './support.ts';

let browser: Browser;
let s: ConsoleService;
/** Each page's address, and a text that it shows once it has loaded. */
let pages: [string, string][];

beforeAll(async () => {
  [browser, s] = await Promise.all([launchBrowser(), startConsoleService()]);
  await s.publish(quoteArchive('1.0.0', 'return { price: kg * 2 }'));
  await s.publish(quoteArchive('2.0.0', `return { price: kg * 3, note: ${JSON.stringify(MARKUP)} }`));
  await s.admin('PUT', '/v1/skills/quote/release', { shadow: { version: '2.0.0', percent: 100 } });
  await s.call('quote', { kg: 20 });
  await vi.waitUntil(async () => (await s.get('/v1/skills/quote/shadow')).compared, 20_000);
  const flow = await s.call('analyze_order_fullchain', { order_id: LONG_INTEGER, utc_offset_hours: '8' });
  const failed = await s.call('markup', { text: MARKUP + 'x'.repeat(300), fail: true });
  const job = await s.call('slow');
  const { approval } = await s.call('guarded', { to: MARKUP, account: BigInt(LONG_INTEGER) });
  await s.call('label', { text: 'a late parcel' });
  const { reviews } = await s.get('/v1/reviews');
  const workspace = (
    await s.request('POST', '/v1/workspaces', { files: { '<b id=injected>.txt': 'hi' } }, API)
  ).body;
  await s.admin('PUT', '/v1/agents/support_bot', { skills: { quote: '^1', query_order_status: '^2' } });
  await s.createKey('ops', 'approver');
  pages = [
    ['overview', 'Busiest skills'],
    ['skills', MARKUP],
    ['skills/markup', MARKUP],
    ['skills/analyze_order_fullchain?view=workflow', 'calculate_delivery_time@^1'],
    ['skills/query_order_status?view=details', 'Active'],
    ['skills/markup?view=schemas', 'Input schema'],
    ['calls', 'EXEC_FAILED'],
    ['calls?status=failed', 'EXEC_FAILED'],
    [`calls/${flow.id}`, 'estimate_arrival_window'],
    [`calls/${failed.id}`, 'exec.mjs'],
    ['jobs', 'slow'],
    [`jobs/${job.id}`, 'Reading page 4 of 10'],
    ['approvals', LONG_INTEGER],
    [`approvals/${approval.id}`, LONG_INTEGER],
    ['reviews', MARKUP],
    [`reviews/${reviews[0].id}`, MARKUP],
    ['releases', '2.0.0 at 100%'],
    ['releases/quote', 'differs in 1 call'],
    ['workspaces', workspace.id],
    [`workspaces/${workspace.id}`, '<b id=injected>.txt'],
    ['agents', 'quote@1.0.0'],
    ['keys', 'Approver'],
    ['audit', 'key.create'],
    ['skills/missing', 'SKILL_NOT_FOUND'],
    ['jobs?status=cancelled', 'No jobs to show'],
  ];
}, 120_000);
afterAll(() => Promise.all([browser.close(), s.close()]));
afterEach(expectNoFaults);

/** With `SCREENSHOTS=FOLDER`, it also saves a picture of the page. */
async function inspect(page: Page, name: string): Promise<string[]> {
  await page.locator('.loading').first().waitFor({ state: 'detached' });
  if (process.env.SCREENSHOTS)
    await page.screenshot({
      path: `${process.env.SCREENSHOTS}/${name.replace(/\W/g, '-')}.png`,
      fullPage: true,
    });
  const problems = await page.evaluate<
    string[]
  >(`axe.run({ resultTypes: ['violations'] }).then(({ violations }) => [
    ...violations.map(({ id, nodes }) => id + ' at ' + nodes[0].html),
    ...(document.documentElement.scrollWidth > innerWidth ? ['it scrolls sideways'] : []),
    ...(document.querySelector('#injected') ? ['text became markup'] : []),
  ])`);
  return problems.map((problem) => `${name}: ${problem}`);
}

test.each([
  ['desktop', 'light'],
  ['desktop', 'dark'],
  ['phone', 'light'],
  ['phone', 'dark'],
] as const)(
  'every page passes axe, fits the screen and keeps text as text: %s, %s',
  async (device, colorScheme) => {
    const page = await newPage(browser, { colorScheme, ...(device === 'phone' && PHONE) });
    const origins = new Set<string>();
    page.on('request', (request) => origins.add(new URL(request.url()).origin));
    await page.goto(s.url);
    await page.evaluate(axe.source);
    await shows(page, 'Sign in to skillhost');
    const problems = await inspect(page, `${device} ${colorScheme} 00 sign-in`);
    await signIn(page, ADMIN_KEY);
    for (const [index, [address, text]] of pages.entries()) {
      await page.goto(`${s.url}/console/#/${address}`);
      await shows(page, text).catch(() => problems.push(`${address} does not show ${text}`));
      problems.push(
        ...(await inspect(page, `${device} ${colorScheme} ${index + 10} ${address.slice(0, 20)}`)),
      );
    }
    expect(problems).toEqual([]);
    expect([...origins]).toEqual([s.url]);
    await page.close();
  },
  240_000,
);

test('a viewer can open every page, and is offered no action that changes anything', async () => {
  const page = await newPage(browser);
  await page.goto(s.url);
  await signIn(page, await s.createKey('reader', 'viewer'));
  const refused: string[] = [];
  page.on('response', (response) => response.status() === 403 && refused.push(response.url()));
  const offered = new Set<string>();
  for (const [address, text] of pages) {
    await page.goto(`${s.url}/console/#/${address}`);
    await shows(page, text);
    for (const name of await page.locator('main button:not(.tabs *)').allTextContents()) offered.add(name);
  }
  expect([...offered].sort()).toEqual(['Copy', 'Route', 'Save as test case', 'Try again']);
  expect(refused).toEqual([]);
});
