import { Agent, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { SCHEMAS, SPLIT, type BenchSkill } from '../harness/skills.ts';

const trouble = { timeout: '500ms', memory: '128MB' };
const step = { skill: 'split', inputs: { tag: '{{request.tag}}', text: '{{request.text}}' } };

export const SKILLS: BenchSkill[] = [
  SPLIT,
  { id: 'split_py', handler: 'split.py' },
  { ...SPLIT, id: 'shared', manifest: { concurrency: 16 } },
  { ...SPLIT, id: 'fresh', manifest: { isolation: 'fresh' } },
  { id: 'flow', manifest: { ...SCHEMAS['split.ts'], steps: [step] } },
  { id: 'trouble', handler: 'trouble.ts', manifest: trouble },
  { id: 'shared_trouble', handler: 'trouble.ts', manifest: { ...trouble, concurrency: 4 } },
];

interface Kind {
  skill: string;
  input: object;
  /** The codes that are right for it, besides those of a worker that was killed under it. */
  codes: string[];
  leaves?: true;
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
const RARE: Kind[] = [
  plain('fresh'),
  { skill: 'split', input: { text: {} }, codes: ['INVALID_PARAMS'] },
  { skill: 'nothing', input: {}, codes: ['SKILL_NOT_FOUND'] },
  ...['trouble', 'shared_trouble'].flatMap((skill): Kind[] => [
    ...Object.entries(acts).map(([act, code]) => ({ skill, input: { act }, codes: [code, ...COLLATERAL] })),
    { skill, input: { act: 'wait' }, codes: ['OK', ...COLLATERAL], leaves: true },
  ]),
];
const RARE_ONE_IN = 500;

interface Answer {
  id: string;
  skill: string;
  data?: { tag: number };
  error?: { code: string; cause?: { code: string } };
}

/** Sends mixed calls, and checks that each response belongs to its request. */
export class Traffic {
  readonly byCode = new Map<string, number>();
  readonly wrong: string[] = [];
  sent = 0;
  readonly #url: string;
  readonly #agent = new Agent({ keepAlive: true });

  constructor(url: string) {
    this.#url = url;
  }

  /** A client stops at the first call that gets no answer, and `unanswered` counts it. */
  async send(count: number): Promise<void> {
    const last = this.sent + count;
    const client = async (): Promise<void> => {
      while (this.sent < last) {
        const code = await this.#call(this.sent++);
        this.byCode.set(code, (this.byCode.get(code) ?? 0) + 1);
        if (code === 'unanswered') return;
      }
    };
    await Promise.all(Array.from({ length: 32 }, client));
    this.#agent.destroy();
  }

  async #call(tag: number): Promise<string> {
    const kinds = tag % RARE_ONE_IN === 0 ? RARE : COMMON;
    const { skill, input, codes, leaves } = kinds[Math.floor(Math.random() * kinds.length)] as Kind;
    const signal = leaves && AbortSignal.timeout(100);
    const options = {
      method: 'POST',
      agent: this.#agent,
      headers: { 'content-type': 'application/json' },
      signal,
    };
    const body = await new Promise<string>((resolve, reject) => {
      request(`${this.#url}/v1/skills/${skill}/invoke`, options, (response) => resolve(text(response)))
        .on('error', reject)
        .end(JSON.stringify({ input: { tag, ...input } }));
    }).catch(() => undefined);
    if (body === undefined) return signal?.aborted ? 'client left' : 'unanswered';
    const answer = JSON.parse(body) as Answer;
    const code = answer.error?.cause?.code ?? answer.error?.code ?? 'OK';
    const isOwn = answer.skill === skill && (code !== 'OK' || answer.data?.tag === tag);
    if (!isOwn || !(codes.includes(code) || code === 'UNEXPECTED_ERROR'))
      this.wrong.push(`${tag} to ${skill}: ${body.slice(0, 300)}`);
    return code;
  }
}
