import { existsSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import type { CallEvent } from '../../src/core/call.ts';
import { Failure } from '../../src/core/errors.ts';
import type { HostRequest } from '../../src/sandbox/task.ts';
import { newCall, openHarness, times, type Harness } from './harness.ts';

const SECRET = 'hunter2/"secret"';
let h: Harness;
beforeAll(async () => void (h = await openHarness({ env: { TOKEN: SECRET, OTHER: 'not granted' } })));
afterAll(() => h.close());

const linesOf = (id: string) => h.logs.filter((line) => line.id === id).map((line) => line.msg);

async function serve(request: HostRequest): Promise<any> {
  if (request.type === 'model') return `re: ${JSON.stringify(request.messages)}`;
  if (request.type === 'invoke') return { [request.ref]: request.input };
  const { url, method, headers, body } = request.request;
  const echo = { method, type: new Map(headers).get('content-type'), body: JSON.parse(String(body)) };
  return { url, status: 201, headers: [['x-a', 'b']], body: btoa(JSON.stringify(echo)) };
}

describe.each([
  {
    language: 'Node',
    readsContext: `import fs from 'node:fs'; import os from 'node:os';
      export function run(_, ctx) {
        const { id, workdir, namespace, context, deadline } = ctx;
        const config = { ...ctx.config };
        ctx.config.plain = 'changed';
        return { id, workdir, namespace, context, config, leftMs: deadline - Date.now(),
          folders: [process.cwd(), process.env.TMPDIR, os.tmpdir()], files: fs.readdirSync('.') };
      }`,
    usesHost: `export async function run({ n }, { invoke, model, ...ctx }) {
        const init = { method: 'POST', body: JSON.stringify(n), headers: { 'content-type': 'application/json' } };
        const responses = [await ctx.fetch('http://a.test/', init), await fetch(new Request('http://a.test/', init))];
        const fetched = await Promise.all(responses.map(async (r) => [r.status, r.headers.get('x-a'), await r.json()]));
        return { fetched, invoked: await invoke('other', { n }), said: await model('hi') };
      }`,
    prints: `import { execSync } from 'node:child_process';
      export function run({ word }, ctx) {
        console.log('out', word); console.error('err'); ctx.log.warn('own', 1);
        for (const char of process.env.TOKEN) process.stdout.write(char);
        process.stdout.write(Buffer.from([10, 0xff]));
        ctx.progress(0.5, 'half');
        execSync('echo child; cat', { stdio: 'inherit' });
        return 'fine';
      }`,
  },
  {
    language: 'Python',
    readsContext: `import os, tempfile, time
def run(ctx):
    config = dict(ctx.config)
    ctx.config["plain"] = "changed"
    return dict(id=ctx.id, workdir=ctx.workdir, namespace=ctx.namespace, context=ctx.context, config=config,
        leftMs=(ctx.deadline - time.time()) * 1000, folders=[os.getcwd(), os.environ["TMPDIR"], tempfile.gettempdir()], files=os.listdir())`,
    usesHost: `async def run(n, ctx):
    responses = [ctx.fetch("http://a.test/", method="post", json=n), await ctx.afetch("http://a.test/", "POST", json=n)]
    assert ctx.invoke("other", {"n": n}) == await ctx.ainvoke("other", {"n": n})
    assert ctx.model("hi") == await ctx.amodel("hi")
    return dict(fetched=[[r.status, r.headers["x-a"], r.json()] for r in responses], invoked=ctx.invoke("other", {"n": n}), said=ctx.model("hi"))`,
    prints: `import os, sys
def run(word, ctx):
    print("out", word); print("err", file=sys.stderr); ctx.log.warning("own", 1)
    for char in os.environ["TOKEN"]: print(char, end="", flush=True)
    sys.stdout.buffer.write(b"\\n\\xff")
    ctx.progress(0.5, "half")
    os.system("echo child; cat")
    return "fine"`,
  },
])('$language', ({ readsContext, usesHost, prints }) => {
  test('each call gets its own ctx, and its folder is deleted afterwards', async () => {
    const config = '{"plain": 1, "key": "a ${TOKEN}", "other": "${OTHER}"}';
    const skill = await h.skill(readsContext, 'permissions: {env: [TOKEN]}', { 'config.json': config });
    const seen = await times(20, async (n) => {
      const call = newCall({ context: { n } });
      const data = await h.data(skill, {}, { call });
      expect(data).toMatchObject({
        id: call.id,
        context: { n },
        files: [],
        folders: Array(3).fill(data.workdir),
      });
      expect(data.config).toEqual({ plain: 1, key: `a ${SECRET}`, other: '${OTHER}' });
      expect(data.leftMs).toBeGreaterThan(0);
      expect(data.leftMs).toBeLessThanOrEqual(50_001);
      expect(existsSync(data.workdir)).toBe(false);
      return data;
    });
    expect(new Set(seen.flatMap((data) => [data.workdir, data.namespace])).size).toBe(40);
  });

  test.each([1, 8])(
    'fetch, invoke and model are attributed to the right call, with concurrency %i',
    async (slots) => {
      const skill = await h.skill(usesHost, `concurrency: ${slots}`);
      await times(4, async (n) => {
        const asked: HostRequest[] = [];
        const data = await h.data(
          skill,
          { n },
          { serve: (request) => (asked.push(request), serve(request)) },
        );
        const fetched = [201, 'b', { method: 'POST', type: 'application/json', body: n }];
        expect(data).toEqual({ fetched: [fetched, fetched], invoked: { other: { n } }, said: 're: "hi"' });
        expect(asked.filter(({ type }) => type === 'fetch')).toHaveLength(2);
      });
    },
  );

  test("an uncaught host error is reported as the host's original failure", async () => {
    const refusal = new Failure('UNAVAILABLE', 'Down.', { transient: 'network' });
    const { failure } = await h.run(
      await h.skill(usesHost),
      { n: 1 },
      { serve: () => Promise.reject(refusal) },
    );
    expect(failure).toBe(refusal);
  });

  test("prints are log lines with the call's id, with secrets masked", async () => {
    const events: CallEvent[] = [];
    const call = newCall({ onEvent: (event) => events.push(event) });
    expect(await h.data(await h.skill(prints, 'permissions: {env: [TOKEN]}'), { word: '好' }, { call })).toBe(
      'fine',
    );
    await expect.poll(() => linesOf(call.id).join()).toContain('child');
    expect(linesOf(call.id)).toEqual(expect.arrayContaining(['out 好', 'err', 'own 1', '***']));
    expect(events).toContainEqual({ type: 'progress', fraction: 0.5, message: 'half' });
    expect(events).toContainEqual({ type: 'log', level: 'warn', message: 'own 1' });
  });

  test('nothing that an unrecorded call prints is logged', async () => {
    const before = h.logs.length;
    const call = Object.assign(newCall(), { recorded: false });
    await h.data(await h.skill(prints, 'permissions: {env: [TOKEN]}'), { word: 'private' }, { call });
    expect(h.logs.slice(before)).toEqual([]);
  });
});

test.each([
  ['export const run = () => ({ n: 2 }); export const summarize = async ({ n }) => `${n} rows`;', '2 rows'],
  [
    'export const run = () => ({ n: 2 }); export const summarize = (o) => { o.n = 3; throw new Error("no"); };',
    undefined,
  ],
  ['export const run = () => ({ n: 2 }); export const summarize = () => new Promise(() => {});', undefined],
  [
    'def run():\n    return {"n": 2}\nasync def summarize(output):\n    return f"{output[\'n\']} rows"',
    '2 rows',
  ],
  ['def run():\n    return {"n": 2}\ndef summarize(output):\n    return 1 / 0', undefined],
  [
    'from dataclasses import make_dataclass\ndef run():\n    return make_dataclass("R", "n")(2)\ndef summarize(o):\n    return o["n"]',
    2,
  ],
])('summarize adds a summary, and never changes or fails the result: %s', async (code, summary) => {
  expect(await h.run(await h.skill(code))).toEqual({ data: { n: 2 }, summary });
});

test.each([
  ['validator.ts', 'export const validate = (out: number, input: any) => [`${out} ${input.a}`];', ['1 2']],
  ['validator.js', 'exports.validate = async () => { throw new Error("bad"); };', ['bad']],
  ['validator.js', 'export function validate() {}', []],
  ['validator.js', 'export const validate = () => false;', ['The validator rejected the output.']],
  ['validator.py', 'def validate(output, input):\n    return [f"{output} {input[\'a\']}"]', ['1 2']],
  ['validator.py', 'def validate_minutes(output):\n    assert output == 2, "not two"', ['not two']],
  ['validator.py', 'def validate(output):\n    return True', []],
  ['validator.py', 'def validate_it(output):\n    return False, ["why"]', ['why']],
])('%s: %s', async (file, code, problems) => {
  const skill = await h.skill('export const run = () => 1;', '', { [file]: code });
  expect(await h.data(skill, { output: 1, input: { a: 2 } }, { role: 'validator' })).toEqual(problems);
});

const MODEL =
  'class Model:\n    model_fields = {"%s": None}\n    __pydantic_serializer__ = None\n    def model_dump(self, mode, by_alias): return "no"\n';
test.each([
  ['validator.js', 'export const validate = (output) => ({ ...output });', []],
  ['validator.js', 'export const validate = () => ({ error: "no" });', [{ error: 'no' }]],
  ['validator.js', 'export const validate = () => [{ path: ["a", 0], message: "low" }];', ['a.0: low']],
  ['validator.py', 'def validate_it(output):\n    return output', []],
  ['validator.py', `${MODEL.replace('%s', 'a')}def validate_it(output):\n    return Model()`, []],
  ['validator.py', `${MODEL.replace('%s', 'error')}def validate_it(output):\n    return Model()`, ['no']],
])('with an object as output, %s: %s', async (file, code, problems) => {
  const skill = await h.skill('export const run = () => 1;', '', { [file]: code });
  expect(await h.data(skill, { output: { a: 1 }, input: {} }, { role: 'validator' })).toEqual(problems);
});
