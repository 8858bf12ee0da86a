import { Agent, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { ADMIN } from '../harness/servers.ts';
import { SCHEMAS, SPLIT, type BenchSkill } from '../harness/skills.ts';

const trouble = { timeout: '500ms', memory: '128MB' };
const step = { skill: 'split', inputs: { tag: '{{request.tag}}', text: '{{request.text}}' } };

export const API_KEY = 'soak-api-key';

export const SKILLS: BenchSkill[] = [
  SPLIT,
  { id: 'split_py', handler: 'split.py' },
  { ...SPLIT, id: 'shared', manifest: { concurrency: 16 } },
  { ...SPLIT, id: 'fresh', manifest: { isolation: 'fresh' } },
  { id: 'flow', manifest: { ...SCHEMAS['split.ts'], steps: [step] } },
  { ...SPLIT, id: 'gated', manifest: { approval: 'required' } },
  { id: 'gated_flow', manifest: { ...SCHEMAS['split.ts'], steps: [step, { ...step, skill: 'gated' }] } },
  { id: 'trouble', handler: 'trouble.ts', manifest: trouble },
  { id: 'shared_trouble', handler: 'trouble.ts', manifest: { ...trouble, concurrency: 4 } },
];

interface Kind {
  skill: string;
  input: object | ((tag: number) => object);
  /** The codes that are right for it, besides those of a worker that was killed under it. */
  codes: string[];
  leaves?: true;
  decision?: 'approve' | 'deny';
  /** For a result that quotes the tag in its text. */
  quotes?: (tag: number) => string;
}

// Each of these may share a worker with one that hangs or leaks.
const COLLATERAL = ['TIMEOUT', 'RESOURCE_EXCEEDED'];
const acts = {
  hang: 'TIMEOUT',
  spin: 'TIMEOUT',
  crash: '',
  throw: 'EXEC_FAILED',
  leak: 'OK',
  print: 'OK',
  fork: 'OK',
  write: 'OK',
};
const plain = (skill: string): Kind => ({ skill, input: { text: 'One. Two.' }, codes: ['OK'] });
const COMMON: Kind[] = ['split', 'split', 'split', 'split_py', 'shared', 'flow'].map(plain);
const WORKSPACE = 'workspace.run';
const OCCASIONAL: Kind[] = [
  { skill: 'api', input: { ms: 0 }, codes: ['OK'] },
  plain('http_split'),
  {
    skill: 'stdio_echo',
    input: (tag) => ({ message: `<${tag}>` }),
    codes: ['OK'],
    quotes: (tag) => `<${tag}>`,
  },
  { ...plain('gated'), decision: 'approve' },
  { ...plain('gated_flow'), decision: 'approve' },
  { ...plain('gated_flow'), decision: 'deny', codes: ['APPROVAL_DENIED'] },
];
const inWorkspace = (language: string, code: (tag: number) => string): Kind => ({
  skill: WORKSPACE,
  input: (tag) => ({ language, code: code(tag) }),
  codes: ['OK'],
  quotes: (tag) => `<${tag}>`,
});
const RARE: Kind[] = [
  inWorkspace('bash', (tag) => `echo '<${tag}>' > tag.txt; sleep 600 & cat tag.txt`),
  inWorkspace(
    'python',
    (tag) => `from skillhost import skills\nprint(f"<{skills.split(tag=${tag}, text='One.')['tag']}>")`,
  ),
  plain('fresh'),
  { skill: 'split', input: { text: {} }, codes: ['INVALID_PARAMS'] },
  { skill: 'nothing', input: {}, codes: ['SKILL_NOT_FOUND'] },
  ...['trouble', 'shared_trouble'].flatMap((skill): Kind[] => [
    ...Object.entries(acts).map(([act, code]) => ({ skill, input: { act }, codes: [code, ...COLLATERAL] })),
    { skill, input: { act: 'wait' }, codes: ['OK', ...COLLATERAL], leaves: true },
  ]),
];
const OCCASIONAL_ONE_IN = 50;
const RARE_ONE_IN = 500;

interface Answer {
  id: string;
  skill: string;
  data?: { tag: number };
  approval?: { id: string };
  key?: string;
  error?: { code: string; cause?: { code: string } };
}

/** Sends mixed calls, and checks that each response belongs to its request. */
export class Traffic {
  readonly byCode = new Map<string, number>();
  readonly wrong: string[] = [];
  readonly succeededBySkill = new Map<string, number>();
  sent = 0;
  /** How many of those needed approval. */
  jobs = 0;
  sendsJobs = true;
  readonly #callers = [`Bearer ${API_KEY}`];
  readonly #url: string;
  readonly #agent = new Agent({ keepAlive: true });

  constructor(url: string) {
    this.#url = url;
  }

  /** Agents are pinned, so only the API key's calls see the edits. */
  async addAgents(count: number): Promise<void> {
    const ids = [...SKILLS.map(({ id }) => id), ...OCCASIONAL.map(({ skill }) => skill)];
    const pins = { skills: Object.fromEntries(ids.map((id) => [id, '*'])), workspaces: true };
    for (let at = 0; at < count; at++)
      this.#callers.push(
        `Bearer ${(await this.#request(ADMIN.authorization, 'PUT', `/agents/agent${at}`, pins)).key}`,
      );
  }

  get neverSucceeded(): string[] {
    const skills = [...COMMON, ...OCCASIONAL].map(({ skill }) => skill);
    return [...skills, WORKSPACE].filter((skill) => !this.succeededBySkill.has(skill));
  }

  /** Starts whatever the first call of a kind leaves running, such as a caller's MCP server. */
  async sendEveryKind(): Promise<void> {
    for (const caller of this.#callers)
      for (const kind of [...COMMON, ...OCCASIONAL, ...RARE]) await this.#count(kind, caller);
  }

  /** A client stops at the first call that gets no answer, and `unanswered` counts it. */
  async send(count: number): Promise<void> {
    const last = this.sent + count;
    const client = async (): Promise<void> => {
      while (this.sent < last) {
        const kinds =
          this.sent % RARE_ONE_IN === 0 ? RARE : this.sent % OCCASIONAL_ONE_IN === 0 ? OCCASIONAL : COMMON;
        const kind = pick(this.sendsJobs ? kinds : kinds.filter(({ decision }) => !decision));
        if ((await this.#count(kind, pick(this.#callers))) === 'unanswered') return;
      }
    };
    await Promise.all(Array.from({ length: 32 }, client));
    this.#agent.destroy();
  }

  async #count(kind: Kind, caller: string): Promise<string> {
    const code = await this.#call(this.sent++, kind, caller);
    this.byCode.set(code, (this.byCode.get(code) ?? 0) + 1);
    return code;
  }

  async #call(tag: number, kind: Kind, caller: string): Promise<string> {
    const { skill, codes, leaves, quotes } = kind;
    const signal = leaves && AbortSignal.timeout(100);
    const input = typeof kind.input === 'function' ? (kind.input(tag) as object) : { tag, ...kind.input };
    const answer = await this.#perform(kind, caller, input, signal).catch(() => undefined);
    if (answer === undefined) return signal?.aborted ? 'client left' : 'unanswered';
    const code = answer.error?.cause?.code ?? answer.error?.code ?? 'OK';
    const hasTag = quotes
      ? JSON.stringify(answer.data ?? '').includes(quotes(tag))
      : answer.data?.tag === tag;
    const isOwn = answer.skill === skill && (code !== 'OK' || hasTag);
    if (!isOwn || !(codes.includes(code) || code === 'UNEXPECTED_ERROR'))
      this.wrong.push(`${tag} to ${skill}: ${JSON.stringify(answer).slice(0, 400)}`);
    if (code === 'OK') this.succeededBySkill.set(skill, (this.succeededBySkill.get(skill) ?? 0) + 1);
    return code;
  }

  async #perform(
    { skill, decision }: Kind,
    caller: string,
    input: object,
    signal?: AbortSignal,
  ): Promise<Answer> {
    const send = this.#request.bind(this, caller);
    if (skill === WORKSPACE) {
      const path = `/workspaces/${(await send('POST', '/workspaces', {})).id}`;
      const answer = await send('POST', `${path}/run`, input);
      // The server may be stopping, and the run has been answered.
      await send('DELETE', path).catch(() => {});
      return answer;
    }
    const answer = await send('POST', `/skills/${skill}/invoke`, { input }, signal);
    if (!decision) return answer;
    this.jobs++;
    if (!answer.approval) {
      if (!answer.error) this.wrong.push(`${answer.id} ran without approval`);
      return answer;
    }
    await this.#request(ADMIN.authorization, 'POST', `/approvals/${answer.approval.id}`, { decision });
    return send('GET', `/invocations/${answer.id}?wait=60`);
  }

  async #request(
    authorization: string,
    method: string,
    path: string,
    body?: object,
    signal?: AbortSignal,
  ): Promise<Answer> {
    const headers = { authorization, ...(body && { 'content-type': 'application/json' }) };
    const answer = await new Promise<string>((resolve, reject) => {
      request(`${this.#url}/v1${path}`, { method, headers, signal, agent: this.#agent }, (response) =>
        resolve(text(response)),
      )
        .on('error', reject)
        .end(body && JSON.stringify(body));
    });
    return JSON.parse(answer || '{}') as Answer;
  }
}

function pick<Item>(items: readonly Item[]): Item {
  return items[Math.floor(Math.random() * items.length)] as Item;
}
