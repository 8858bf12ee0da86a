import { expect, onTestFinished } from 'vitest';
import type { Settings } from '../../src/app/settings.ts';
import { codeSkill } from '../support/files.ts';
import { startService } from '../support/service.ts';
import { Gates, jobOf, resultOf, submit } from './gated.ts';

const gates = new Gates();
const skills = { ...gates.skill('charge'), ...codeSkill('plain', 'export const run = () => 1;') };

type Place = Partial<Settings>;

/** Takes a backup of a running service. The function that it returns restores it, and says where. */
export type Backup = () => Promise<() => Promise<Place>>;

/** Backs up queued jobs, lets them run, restores the backup, and checks that no effect repeats until a resume. */
export async function expectRestoreToPause(original: Place, backup: Backup): Promise<void> {
  const serve = async (settings: Place) => {
    const service = await startService({ skills, settings });
    onTestFinished(() => service.close());
    return service;
  };
  const gate = gates.gate().open();
  const api = await serve({ ...original, role: 'api' });
  const [charge, plain] = [await submit(api, 'charge', gate.input), await submit(api, 'plain', {})];
  const restore = await backup();
  await api.close();
  const restarted = await serve(original);
  expect((await resultOf(restarted, charge)).status).toBe('succeeded');
  await restarted.close();

  const place = await restore();
  const first = await serve(place);
  expect(first.logs.map(({ msg }) => msg).join()).toContain('restored or copied');
  expect((await resultOf(first, plain)).status).toBe('succeeded');
  await first.close();

  const s = await serve(place);
  expect((await resultOf(s, await submit(s, 'charge', gates.gate().open().input))).status).toBe('succeeded');
  expect(await jobOf(s, charge)).toMatchObject({ status: 'queued', paused: true });
  expect((await s.admin('GET', '/metrics')).body).toContain('skillhost_jobs_paused 1');
  expect((await s.request('POST', '/v1/jobs/resume')).status).toBe(401);
  expect((await s.admin('POST', '/v1/jobs/resume?skil=plain')).status).toBe(400);
  expect((await s.admin('POST', '/v1/jobs/resume?skill=plain')).body).toEqual({ resumed: 0 });
  expect(gate.starts()).toBe(1);
  expect((await s.admin('POST', '/v1/jobs/resume')).body).toEqual({ resumed: 1 });
  expect([(await resultOf(s, charge)).status, gate.starts()]).toEqual(['succeeded', 2]);
}
