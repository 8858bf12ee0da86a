import { readFileSync } from 'node:fs';
import type { Browser, BrowserContextOptions, Page } from 'playwright-core';
import { expect } from 'vitest';
import { packageRoot } from '../../../src/core/files.ts';
import { labelSkill } from '../../llm/support.ts';
import { tarGz } from '../../releases/support.ts';
import { codeSkill, type Files, tempFolder, writeFiles } from '../../support/files.ts';
import { startModelServer } from '../../support/model-server.ts';
import { bearer, startService } from '../../support/service.ts';

export const MARKUP = '<img src=x onerror=alert(1)><b id=injected>';
export const LONG_INTEGER = '2026010100000000001';
export const PHONE = { viewport: { width: 390, height: 844 } };
export const API = bearer('test-api-key');

const quoted = JSON.stringify(MARKUP);
const SKILLS: Files = {
  'markup/skill.yaml': `id: markup
description: ${quoted}
tags: [${quoted}]
input_schema:
  type: object
  properties:
    text: {type: string, description: ${quoted}}
    n: {type: integer}
    fail: {type: boolean}
    ${quoted}: {enum: [${quoted}]}`,
  'markup/exec.mjs': `export function run(input) {
    console.log(input.text);
    if (input.fail) throw new Error(input.text);
    return input;
  }`,
  ...codeSkill('guarded', 'export const run = (input) => input;', 'approval: required'),
  ...codeSkill(
    'slow',
    `export async function run(_input, ctx) {
      ctx.progress(0.4, 'Reading page 4 of 10');
      ctx.log('opened the file');
      await new Promise((resolve) => setTimeout(resolve, 600_000));
    }`,
    'timeout: 10m\nmode: async',
  ),
  ...codeSkill(
    'shout',
    `import { readFileSync, writeFileSync } from 'node:fs';
    export function run(_input, ctx) {
      writeFileSync('loud #1.txt', readFileSync('note.txt', 'utf8').toUpperCase());
      ctx.keep('loud #1.txt');
      return {};
    }`,
  ),
  ...codeSkill(
    'half_done',
    'export function run() { throw new Error("late"); }',
    'permissions: {network: true}',
  ),
  ...labelSkill('label'),
  'broken/skill.yaml': `id: broken\ndescription: Does not load.\ntimeout: ${quoted}`,
};

export function quoteArchive(version: string, code: string): Buffer {
  return tarGz(codeSkill('quote', `export function run({ kg }) { ${code} }`, `version: ${version}`));
}

/** A service with the bundled skills and those above. Its model always answers with `MARKUP`, which is invalid. */
export async function startConsoleService() {
  const model = await startModelServer(JSON.stringify({ label: MARKUP }));
  const s = await startService({
    env: { ...model.env, SKILLHOST_API_KEY: 'test-api-key' },
    settings: { skills: [`${packageRoot}/skills`, writeFiles(tempFolder(), SKILLS)], workspaces: true },
  });
  return {
    ...s,
    call: (ref: string, input: unknown = {}) => s.invoke(ref, input, API),
    get: async (path: string) => (await s.admin('GET', path)).body,
    createKey: async (name: string, role: string): Promise<string> =>
      (await s.admin('POST', '/v1/keys', { name, role })).body.key,
    publish: (archive: Buffer) =>
      s.admin('POST', '/v1/skills', archive, { 'content-type': 'application/gzip' }),
    // A shutdown would wait for a running job.
    close: () => s.admin('POST', '/v1/jobs/cancel').then(() => Promise.all([s.close(), model.close()])),
  };
}

export type ConsoleService = Awaited<ReturnType<typeof startConsoleService>>;

/** Script errors, breaches of the content security policy and alerts, on any page that `newPage` made. */
export const faults: string[] = [];

export async function newPage(browser: Browser, options?: BrowserContextOptions): Promise<Page> {
  const page = await browser.newPage({ viewport: { width: 1280, height: 860 }, ...options });
  page.setDefaultTimeout(20_000);
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('dialog', (dialog) => faults.push(dialog.message()));
  page.on('console', (line) => /Content Security|Trusted/i.test(line.text()) && faults.push(line.text()));
  return page;
}

export async function signIn(page: Page, key: string): Promise<void> {
  await page.getByLabel('Key').fill(key);
  await page.keyboard.press('Enter');
  await page.locator('.shell').waitFor();
}

export const button = (page: Page, name: string) => page.getByRole('button', { name, exact: true });
export const shows = (page: Page, text: string | RegExp) =>
  page.getByText(text).locator('visible=true').first().waitFor();

export async function confirm(page: Page, name: string): Promise<void> {
  await page.getByRole('dialog').getByRole('button', { name, exact: true }).dblclick();
}

export async function download(
  page: Page,
  click: () => Promise<void>,
): Promise<{ name: string; text: string }> {
  const [file] = await Promise.all([page.waitForEvent('download'), click()]);
  return { name: file.suggestedFilename(), text: readFileSync(await file.path(), 'utf8') };
}

export const expectNoFaults = () => expect(faults.splice(0)).toEqual([]);
