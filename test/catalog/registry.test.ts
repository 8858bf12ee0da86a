import { afterAll, beforeAll, expect, test } from 'vitest';
import { LOCAL_CALLER } from '../../src/core/call.ts';
import { versioned, workflow } from '../releases/support.ts';
import { tempFolder } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';

const withManifest = (id: string, manifest: string) => versioned(id, '1.0.0', undefined, manifest);
const view = () => service.service.registry.viewFor(LOCAL_CALLER);

let service: TestService;

beforeAll(async () => {
  service = await startService({
    skills: {
      ...withManifest('plain', 'input_schema: {type: object, properties: {a: {}}}'),
      ...withManifest('reads', 'timeout: 3s\npermissions: {network: [example.com]}'),
      ...withManifest('posts', 'permissions: {network: [{host: example.com, methods: [POST]}]}'),
      ...withManifest('dials', 'permissions: {network: true}'),
      ...withManifest('writes', `permissions: {write: ["${tempFolder()}"]}`),
      ...withManifest('ping', 'permissions: {skills: [pong]}'),
      ...withManifest('pong', 'permissions: {skills: [ping, "writes@1"]}'),
      ...workflow('quiet', '1.0.0', 'plain', 'reads'),
      ...workflow('loud', '1.0.0', 'quiet', 'ping'),
      'lent/workflow.yaml': 'trigger_skill: plain\nsteps: [{skill: reads}]',
    },
  });
});
afterAll(() => service.close());

test('effects come from grants, and propagate through workflows and cycles of calls', () => {
  const withEffects = view().skills.filter((skill) => view().hasEffects(skill));
  expect(withEffects.map(({ id }) => id)).toEqual(['dials', 'loud', 'ping', 'pong', 'posts', 'writes']);
});

test("a workflow's default timeout is the sum of its steps'", () => {
  expect(['plain', 'quiet', 'loud'].map((id) => view().timeoutMs(view().resolve(id)))).toEqual([
    10_000, 13_000, 23_000,
  ]);
});

test('a reload reuses unchanged skills, and does not modify the old view', async () => {
  const before = view();
  await service.write(withManifest('posts', 'tags: [edited]'));
  expect(
    view()
      .skills.filter((skill) => !before.skills.includes(skill))
      .map(({ id }) => id),
  ).toEqual(['posts']);
  expect(before.resolve('posts').tags).toEqual([]);
  const { skills } = view();
  await service.admin('PUT', '/v1/skills/plain/release', { stable: '1.0.0' });
  expect(view().skills).toBe(skills);
});

test('a workflow that loses a step is reported, counted and logged, and its callers do not fall back to an older version', async () => {
  await service.write({ ...withManifest('brief', ''), ...workflow('quiet', '2.0.0', 'brief') });
  await service.write({ 'brief-1.0.0': null });
  expect((await service.invoke('quiet')).error.code).toBe('UNAVAILABLE');
  expect((await service.admin('GET', '/v1/problems')).body.problems).toContainEqual(
    expect.objectContaining({ skill: 'quiet', version: '2.0.0', line: 5, message: 'unknown skill "brief"' }),
  );
  expect((await service.admin('GET', '/metrics')).body).toContain(
    'skillhost_load_problems{severity="error"} 1',
  );
  await service.logged(({ problem }) => problem?.skill === 'quiet');
});
