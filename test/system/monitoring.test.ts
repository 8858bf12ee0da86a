import { execFileSync, spawn, spawnSync, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';
import { bearer, startService, type TestService } from '../support/service.ts';

const KEY = 'test-metrics-key';
const ops = (path: string) => readFileSync(join('ops', path), 'utf8');
const queries: string[] = JSON.parse(ops('grafana/dashboards/skillhost.json')).panels.flatMap((panel: any) =>
  panel.targets.map(({ expr }: any) => expr),
);
const alerts: any[] = parse(ops('prometheus/alerts.yml')).groups.flatMap(({ rules }: any) => rules);

let s: TestService;
let prometheus: ChildProcess;
let ask: (path: string) => Promise<any>;
const folder = tempFolder();

/** Calls of every kind that the dashboard shows. */
async function traffic() {
  await Promise.all([s.invoke('echo', { n: '1' }), s.invoke('flaky'), s.invoke('fresh')]);
}

beforeAll(async () => {
  const flaky = `import { SkillError } from 'skillhost'; export function run() { throw new SkillError('busy', 'BUSY', true); }`;
  s = await startService({
    env: { SKILLHOST_METRICS_KEY: KEY, SKILLHOST_API_KEY: '' },
    skills: {
      ...codeSkill(
        'echo',
        'export const run = (input) => input;',
        'parameters: {properties: {n: {type: integer}}}',
      ),
      ...codeSkill('flaky', flaky, 'retry: {attempts: 2, backoff: 1ms}'),
      ...codeSkill('fresh', 'export const run = () => 1;', 'isolation: fresh'),
      'broken/skill.yaml': 'timeout: [',
    },
  });
  // The shipped settings, pointed at this service alone and hurried.
  const settings = parse(ops('prometheus/prometheus.yml'));
  settings.global = { scrape_interval: '1s', evaluation_interval: '1s' };
  Object.assign(settings.scrape_configs[0], {
    authorization: { credentials_file: join(folder, 'key') },
    static_configs: [{ targets: [new URL(s.url).host] }],
    dns_sd_configs: [],
  });
  writeFiles(folder, {
    key: `${KEY}\n`,
    'prometheus.yml': stringify(settings),
    'alerts.yml': ops('prometheus/alerts.yml'),
  });
  const flags = [
    '--config.file=prometheus.yml',
    '--storage.tsdb.path=data',
    '--web.listen-address=127.0.0.1:0',
  ];
  prometheus = spawn('prometheus', flags, { cwd: folder, stdio: ['ignore', 'ignore', 'pipe'] });
  const address = await new Promise((resolve, reject) => {
    prometheus.once('error', reject).once('exit', reject);
    createInterface(prometheus.stderr!).on('line', (line) => {
      const [, found] = /Listening on.*address=(127\.0\.0\.1:[1-9]\d*)/.exec(line) ?? [];
      if (found) resolve(found);
    });
  });
  ask = async (path) => ((await (await fetch(`http://${address}/api/v1/${path}`)).json()) as any).data;
});
afterAll(async () => {
  if (prometheus?.kill()) await once(prometheus, 'exit');
  await s.close();
});

const scrape = async (): Promise<string> => (await s.request('GET', '/metrics', undefined, bearer(KEY))).body;

test('promtool accepts the shipped settings and rules', () => {
  execFileSync('promtool', ['check', 'config', '--syntax-only', 'ops/prometheus/prometheus.yml']);
  expect(String(execFileSync('promtool', ['check', 'rules', 'ops/prometheus/alerts.yml']))).toContain(
    `${alerts.length} rules`,
  );
});

test('promtool finds no fault in the metrics', async () => {
  await traffic();
  const { status, stderr } = spawnSync('promtool', ['check', 'metrics'], {
    input: await scrape(),
    encoding: 'utf8',
  });
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
});

test('every metric that an alert names exists', async () => {
  const metrics = await scrape();
  const names = alerts.flatMap(({ expr }) => expr.match(/skillhost_\w+/g) ?? []);
  expect(names.filter((name) => !metrics.includes(`# TYPE ${name.replace(/_bucket$/, '')} `))).toEqual([]);
});

test('every query of the dashboard gives a number', async () => {
  const withoutNumbers = async () => {
    await traffic();
    const answers = queries.map(async (expr) => {
      const query = expr.replaceAll('$__rate_interval', '1m').replaceAll('$skill', '.*');
      const { result } = await ask(`query?${new URLSearchParams({ query })}`);
      return result.some(({ value }: any) => Number.isFinite(Number(value[1]))) ? [] : [expr];
    });
    return (await Promise.all(answers)).flat();
  };
  await expect.poll(withoutNumbers, { interval: 500, timeout: 50_000 }).toEqual([]);
});

test('the rules see the failing skill and the one that does not load, and nothing else that is wrong', async () => {
  const raised = async () => {
    await traffic();
    const { alerts: found } = await ask('alerts');
    // Whether calls queue for long depends on the machine.
    return found
      .map(({ labels }: any) => `${labels.alertname} ${labels.skill ?? ''}`.trim())
      .filter((name: string) => name !== 'SkillhostSlowQueue')
      .sort();
  };
  await expect.poll(raised, { interval: 500 }).toEqual(['SkillDoesNotLoad', 'SkillFailing flaky']);
});
