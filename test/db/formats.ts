import { cpSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, inject, onTestFinished, vi } from 'vitest';
import type { Settings } from '../../src/app/settings.ts';
import { follow } from '../jobs/gated.ts';
import { tempFolder } from '../support/files.ts';
import { bearer, startService } from '../support/service.ts';

export const FORMATS = [1, 2];

/** Created by scripts/make-data-fixture.ts. Never regenerate a released one: every later release must open it. */
export function fixtureOf(format: number): string {
  return fileURLToPath(new URL(`../fixtures/data-format-${format}`, import.meta.url));
}

export function copyOfFormat(format: number): string {
  const folder = tempFolder();
  cpSync(fixtureOf(format), folder, { recursive: true });
  return folder;
}

/** Starts a service with no skill folders, and checks that it serves everything in the fixture. */
export async function expectFormat(format: number, settings: Partial<Settings>): Promise<void> {
  const facts = JSON.parse(readFileSync(`${fixtureOf(format)}/facts.json`, 'utf8'));
  // Set the clock to the fixture's creation time, so that nothing has expired.
  vi.useFakeTimers({ toFake: ['Date'], now: Date.parse(facts.madeAt) + 60_000, shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
  const workspaces = inject('canConfine');
  const env = { SKILLHOST_ENCRYPTION_KEY: 'fixture-encryption-key', FIXTURE_STAGE: 'testing' };
  const s = await startService({ settings: { ...settings, workspaces }, env });
  onTestFinished(() => s.close());
  const ann = bearer(facts.agentKey);
  const input = { name: '安' };
  const admin = async (path: string) => JSON.stringify((await s.admin('GET', `/v1${path}`)).body);
  const stored = async (path: string) =>
    (await s.request('GET', `/v1/invocations/${path}`, undefined, ann)).body;

  expect((await s.invoke('greet', input)).error.code).toBe('UNAUTHORIZED');
  expect((await s.invoke('greet', input, ann)).data).toBe('Hello, 安');
  expect((await s.invoke('greet', input, bearer(s.adminKey))).data).toBe('Hi, 安');
  expect(await admin('/packs')).toContain('greetings');
  expect(await admin('/skills/greet/release')).toContain('"shadow":{"version":"2.0.0","percent":100}');
  expect(await admin('/skills/greet/shadow')).toContain('Hi, Bo');
  expect(await admin('/audit')).toContain('"subject":"ann"');
  expect(await admin('/invocations')).toContain(facts.refused);
  expect(await admin('/reviews')).toContain('No greeting.');

  expect((await s.invoke('greet', input, { ...ann, 'idempotency-key': 'first' })).id).toBe(facts.keyed);
  expect(await (await follow(s, facts.finished, ann)).ended).toMatchObject([
    { data: { message: 'half way' } },
    { data: { status: 'succeeded', data: 'Hello, 安' } },
  ]);
  expect((await stored(`${facts.interrupted}?wait=50`)).error.outcome_unknown).toBe(true);
  expect((await stored(`${facts.queued}?wait=50`)).data).toBe('Hello, 安');
  for (const id of [facts.finished, facts.queued]) expect(await stored(`${id}/files/out.txt`)).toBe('TEA');
  if (format === 1) return;

  const result = (job: string) => stored(`${job}?wait=50`);
  const { approval } = await stored(facts.waiting);
  await s.request('POST', `/v1/approvals/${approval.id}`, { decision: 'approve' }, bearer(facts.approverKey));
  for (const job of [facts.halfFinished, facts.waiting, facts.approved])
    expect((await result(job)).data).toEqual(['making', 'testing']);
  expect((await result(facts.denied)).error.message).toContain('I have looked.');
  expect(await admin('/audit?action=approval.denied')).toContain('"who":"key:bo"');
  expect((await stored(facts.queuedWithEffects)).paused).toBe(true);
  await s.admin('POST', '/v1/jobs/resume');
  expect((await result(facts.queuedWithEffects)).data).toBe('testing');
  if (!workspaces) return;
  const code = { language: 'bash', code: 'cat in.txt out.txt' };
  const run = await s.request('POST', `/v1/workspaces/${facts.workspace}/run`, code, ann);
  expect(run.body.data.stdout).toBe('teaTEA');
}
