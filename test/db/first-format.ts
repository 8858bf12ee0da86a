import { cpSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, vi } from 'vitest';
import type { Settings } from '../../src/app/settings.ts';
import { follow } from '../jobs/gated.ts';
import { tempFolder } from '../support/files.ts';
import { bearer, startService } from '../support/service.ts';

// Created by scripts/make-data-fixture.ts. Never regenerate it: every later release must open it unchanged.
const FIXTURE = fileURLToPath(new URL('../fixtures/data-format-1', import.meta.url));
const facts = JSON.parse(readFileSync(`${FIXTURE}/facts.json`, 'utf8'));

export function copyOfFirstFormat(): string {
  const folder = tempFolder();
  cpSync(FIXTURE, folder, { recursive: true });
  return folder;
}

/** Starts a service with no skill folders, and checks that it serves everything in the fixture. */
export async function expectFirstFormat(settings: Partial<Settings>): Promise<void> {
  // Set the clock to the fixture's creation time, so that nothing has expired.
  vi.useFakeTimers({ toFake: ['Date'], now: Date.parse(facts.madeAt) + 60_000, shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
  const s = await startService({ settings });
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
}
