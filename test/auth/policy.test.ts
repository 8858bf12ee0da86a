import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { loadPolicy } from '../../src/auth/policy.ts';
import { packageRoot } from '../../src/core/files.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';

const CODE = 'export const run = () => "ran";';
const skillsWith = (manifests: string[]) =>
  Object.assign({}, ...manifests.map((manifest, index) => codeSkill(`s${index}`, CODE, manifest)));
const skillOf = (s: TestService, id: string) => s.service.registry.catalog.view.resolve(id);
const problemsOf = (s: TestService, id: string) =>
  s.service.registry.problems
    .filter(({ skill }) => skill === id)
    .map(({ severity, message }) => `${severity}: ${message}`);

describe('with no policy file', () => {
  const folder = tempFolder();
  const home = writeFiles(tempFolder(), { '.ssh/key': '', 'reports/a': '' });
  const outside = writeFiles(tempFolder(), { 'keys/a': '', 'plain/a': '' });
  symlinkSync(join(folder, 'data'), join(outside, 'to-data'));
  symlinkSync(home, join(outside, 'to-home'));
  symlinkSync(join(outside, 'plain'), join(outside, 'to-plain'));
  symlinkSync(join(outside, 'keys'), join(home, '.gnupg'));
  const rejected = [
    [`read: [${folder}/data]`, 'the data folder'],
    [`read: [${folder}/data/snapshots]`, 'the data folder'],
    [`read: [${folder}]`, 'the data folder'],
    ['read: [/]', 'the data folder'],
    [`write: [${outside}/to-data/not-yet]`, 'the data folder'],
    [`read: [${folder}/skills/../data]`, 'the data folder'],
    [`read: [${home}]`, 'a whole home folder'],
    ['read: ["~"]', 'a whole home folder'],
    [`read: [${outside}/to-home]`, 'a whole home folder'],
    ['read: [/home/someone]', 'a whole home folder'],
    ['read: ["~/.ssh/key"]', 'dot-folders'],
    ['read: [/home/someone/.aws]', 'dot-folders'],
    [`read: [${outside}/keys]`, 'dot-folders'],
    ['read: [/proc/self]', '/proc'],
    ['read: [/dev]', 'devices'],
    [`write: [${folder}/skills]`, 'files of the service or of skills'],
    [`write: [${packageRoot}/dist]`, 'no skill may write'],
    ['read: ["/dev/\\0"]', 'must be an absolute path'],
    [`read: [${'/a'.repeat(50_000)}]`, 'must be an absolute path'],
    ['read: [catalog]', 'must be an absolute path'],
    ['env: [SKILLHOST_ADMIN_KEY]', "the service's own variables"],
    ['network: ["http://"]', 'is not a host'],
    [
      'network: [{host: a.example.com, headers: {key: "${SKILLHOST_ADMIN_KEY}"}}]',
      "the service's own variables",
    ],
    ['network: [{host: "*", headers: {key: "${secrets.crm}"}}]', 'headers need a named host'],
  ];
  let s: TestService;
  beforeAll(async () => {
    const allowed = codeSkill('allowed', CODE, `permissions: {read: ["~/reports", ${outside}/to-plain]}`);
    const lines = {
      'lines/skill.yaml': 'permissions:\n  read: [catalog]\n  env: [SKILLHOST_X]',
      'lines/exec.mjs': CODE,
    };
    const skills = {
      ...lines,
      ...skillsWith(rejected.map(([grant]) => `permissions: {${grant}}`)),
      ...allowed,
    };
    s = await startService({ folder, skills, env: { HOME: home } });
  });
  afterAll(() => s.close());

  test.each(rejected.map((row, index) => [index, row[1]!] as const))(
    'grant %i is rejected: %s',
    async (index, reason) => {
      expect(problemsOf(s, `s${index}`)).toContainEqual(expect.stringMatching(`^error: .*${reason}`));
      expect((await s.invoke(`s${index}`)).success).toBe(false);
    },
  );

  test('a rejected grant is reported with its line', () => {
    const problems = s.service.registry.problems.filter(({ skill }) => skill === 'lines');
    expect(problems.map(({ line }) => line)).toEqual([2, 3]);
  });

  test('an ordinary folder in a home folder is allowed, and a symlink resolves to its target', async () => {
    expect((await s.invoke('allowed')).data).toBe('ran');
    expect(skillOf(s, 'allowed').permissions.read).toEqual([join(home, 'reports'), join(outside, 'plain')]);
  });
});

describe('with a policy file', () => {
  const shared = writeFiles(tempFolder(), { 'in/a': '', 'out/a': '', 'other/a': '' });
  symlinkSync(join(shared, 'other'), join(shared, 'in/link'));
  // With a byte order mark and CRLF line endings, as saved by a Windows editor.
  const policy = `\uFEFFcaps:
  timeout: 30s
  memory: 600MB
  permissions:
    read: [${shared}/in]
    write: [${shared}/out]
    network: ["*.example.com", {host: "api.example.com:443", methods: [POST]}]
    model: false
    env: [ORDERS_HOST]
    skills: [query_*]
    secrets: [crm]
  isolation: warm
skills:
  - {match: private, isolation: fresh, record: false}
  - {match: slow, isolation: shared}
  - {match: "*", timeout: 5s}
  - match: pdf*
    version: 1.10
    timeout: 20s
    permissions: {read: [${shared}/in]}
    output_schema: {type: object, required: [pages]}
  - {match: greedy, permissions: {network: true}}
`.replaceAll('\n', '\r\n');
  const beyond = [
    `read: [${shared}]`,
    `read: [${shared}/in/link]`,
    `write: [${shared}/in]`,
    'network: true',
    'network: [example.com.evil.test]',
    'network: [{host: www.example.com, methods: [POST]}]',
    'network: [{host: api.example.com, methods: [POST]}]',
    'network: ["${ORDERS_HOST}"], env: [ORDERS_HOST]',
    'model: true',
    'env: [PATH]',
    'skills: [refund]',
    'secrets: [bank]',
    'network: [{host: a.example.com, headers: {key: "${PATH}"}}]',
    'network: [{host: a.example.com, headers: {key: "${secrets.bank}"}}]',
  ];
  const within = `timeout: 10m\npermissions: {read: [${shared}/out], write: [${shared}/out], skills: [query_stock@1],
    network: [a.example.com, {host: "api.example.com:443", methods: [GET, POST]}]}`;
  const guide = (name: string) => ({
    [`${name}/SKILL.md`]: `---\nname: ${name}\ndescription: A guide.\n---\nSteps.`,
  });
  let s: TestService;
  const described = async (id: string) => (await s.request('GET', `/v1/skills/${id}`)).body;

  beforeAll(async () => {
    s = await startService({
      settings: { policy: join(writeFiles(tempFolder(), { 'policy.yaml': policy }), 'policy.yaml') },
      env: { ORDERS_HOST: 'orders.test' },
      skills: {
        ...skillsWith(beyond.map((grant) => `permissions: {${grant}}`)),
        ...codeSkill('within', CODE, within),
        ...codeSkill('pdf_code', CODE),
        ...codeSkill('private', 'export function run() { throw new Error(process.pid); }'),
        'slow/skill.yaml': 'id: slow\ndescription: Slow.\ninstructions: Answer.\nisolation: shared',
        ...Object.assign({}, ...['pdf-forms', 'notes', 'greedy'].map(guide)),
      },
    });
  });
  afterAll(() => s.close());

  test.each(beyond.map((_grant, index) => index))('grant %i exceeds the caps', (index) => {
    expect(problemsOf(s, `s${index}`)).toContainEqual(
      expect.stringContaining('error: the policy file does not allow'),
    );
  });

  test('grants within the caps load, and a timeout above its cap is lowered', async () => {
    expect((await described('within')).timeout_ms).toBe(30_000);
    expect(problemsOf(s, 'within')).toContainEqual(expect.stringMatching(/^warning: timeout is above/));
  });

  test('rules match by id pattern, later ones override earlier ones, and skills with a manifest are unaffected', async () => {
    expect(await described('pdf-forms')).toMatchObject({
      version: '1.10.0',
      timeout_ms: 20_000,
      output_schema: { required: ['pages'] },
    });
    expect(skillOf(s, 'pdf-forms').permissions.read).toEqual([join(shared, 'in')]);
    expect(await described('notes')).toMatchObject({ version: '0.0.0', timeout_ms: 5000 });
    expect(await described('pdf_code')).toMatchObject({ version: '0.0.0', timeout_ms: 10_000 });
  });

  test("the timeout cap also lowers a kind's default", async () => {
    expect((await described('slow')).timeout_ms).toBe(30_000);
  });

  test('isolation and record: false are imposed on a skill with a manifest', async () => {
    expect((await described('slow')).isolation).toBe('warm');
    const [first, second] = [await s.invoke('private'), await s.invoke('private')];
    expect(first.error.message).not.toBe(second.error.message);
    const { invocations } = (await s.admin('GET', `/v1/invocations?id=${first.id}`)).body;
    expect(invocations).toMatchObject([{ omitted: 'not_recorded' }]);
  });

  test('the caps also apply to rules', () => {
    expect(problemsOf(s, 'greedy')).toContainEqual(expect.stringContaining('network: true'));
  });
});

test.each([
  ['caps:\n  timout: 5s', /policy.yaml:2: error: unknown key "timout"; did you mean "timeout"/],
  ['caps:\n  permissions:\n    read: [srv]', /:3: .*an absolute path/],
  ['private_addresses: [10.0.0.0/99]', /:1: .*a range such as/],
  ['skills:\n  - timeout: 5s', /:2: .*match must be an id pattern/],
  ['caps: [', /policy.yaml:\d/],
  [null, /cannot be read/],
  ['', /sets nothing/],
  ['# caps:\n', /sets nothing/],
  ['caps:\n', /sets nothing/],
  ['private_addresses: []\ncaps:\n', /:2: .*a value is missing/],
  ['caps:\n  memory: 1GB\n  permissions:\n', /:3: .*a value is missing/],
])('an invalid policy file prevents startup: %j', (content, message) => {
  const folder = writeFiles(tempFolder(), { 'policy.yaml': content });
  expect(() => loadPolicy({ file: join(folder, 'policy.yaml'), dataDir: folder, env: {} })).toThrow(message);
});
