import { afterAll, beforeAll, describe, expect, inject, test } from 'vitest';
import { tempFolder, writeFiles } from '../support/files.ts';
import { reservePort } from '../support/loopback.ts';
import { openHarness, times, type Harness } from './harness.ts';

let h: Harness;
let port: number;
beforeAll(async () => {
  h = await openHarness({ env: { TOKEN: 's3cret-value' } });
  // A port that nothing listens on.
  port = await reservePort();
});
afterAll(() => h.close());

const js = (body: string) =>
  `import { SkillError } from 'skillhost'; import fs from 'node:fs'; import net from 'node:net';
   export async function run(input, ctx) { ${body} }`;
const py = (body: string) =>
  `import os, socket, sys, urllib.request\nfrom skillhost import SkillError\ndef run(ctx, **input):\n    ${body}`;
const CODE_RULE = 'an error code must be written LIKE_THIS and must not be OK';
const CONNECTS = [
  js('await new Promise((_, reject) => net.connect(input.port, "127.0.0.1").on("error", reject));'),
  js('net.connect(input.port, "127.0.0.1"); await new Promise(() => {});'),
  py('socket.socket().connect(("127.0.0.1", input["port"]))'),
  py('urllib.request.urlopen(f"http://127.0.0.1:{input[\'port\']}/")'),
];

test.each([
  [js('throw new Error("boom");'), 'EXEC_FAILED', 'boom'],
  [js('throw "just text";'), 'EXEC_FAILED', 'just text'],
  [js('throw new SkillError("No such order.", "ORDER_NOT_FOUND");'), 'ORDER_NOT_FOUND', 'No such order.'],
  [js('throw new SkillError("Odd.", "not a code");'), 'EXEC_FAILED', `Odd. (not a code: ${CODE_RULE})`],
  [js('throw new SkillError("Gone.", { code: "SOLD_OUT" });'), 'SOLD_OUT', 'Gone.'],
  [py('raise SkillError("Odd.", {"code": "A_B"})'), 'EXEC_FAILED', `Odd. ({"code":"A_B"}: ${CODE_RULE})`],
  [
    js('return { success: false, error_code: "SOLD_OUT", error_message: "None left." };'),
    'SOLD_OUT',
    'None left.',
  ],
  [
    js('setTimeout(() => { throw new Error("later"); }); await new Promise(() => {});'),
    'EXEC_FAILED',
    'later',
  ],
  [
    js('fs.readFileSync(ctx.workdir + "/a/b.txt");'),
    'EXEC_FAILED',
    "ENOENT: no such file or directory, open 'a/b.txt'",
  ],
  [
    js('throw new Error(new Error("in /usr/lib/x.so for /v1/orders/7").stack);'),
    'EXEC_FAILED',
    'Error: in …/x.so for /v1/orders/7',
  ],
  [py('raise ValueError("boom")'), 'EXEC_FAILED', 'ValueError: boom'],
  [py('raise SkillError("Too early.", "INVALID_PARAMS")'), 'INVALID_PARAMS', 'Too early.'],
  [py('return {"success": False, "error_message": "None left."}'), 'EXEC_FAILED', 'None left.'],
  [py('sys.exit(3)'), 'EXEC_FAILED', 'SystemExit: 3'],
  [
    'const { SkillError } = require("skillhost"); exports.run = () => { throw new SkillError("a", "B_C"); };',
    'B_C',
    'a',
  ],
])('case %#: %s', async (code, errorCode, message) => {
  const files = code.startsWith('const') ? { 'exec.mjs': null, 'exec.js': code } : {};
  const { failure } = await h.run(await h.skill(code, '', files));
  expect(failure.body).toMatchObject({ code: errorCode, message });
  expect(failure).toMatchObject({ transient: undefined, interrupted: false });
});

test.each([
  [js('return { a: [{}, new Map([[1, 2]])] };'), {}, 'EXEC_FAILED', /a Map: use Object\.fromEntries/],
  [js('return new Set([1]);'), {}, 'EXEC_FAILED', /a Set/],
  [js('return { ids: new Map([[1, 2]]).keys() };'), {}, 'EXEC_FAILED', /a Map Iterator: use \[\.\.\.value/],
  [js('return new Response("a");'), {}, 'EXEC_FAILED', /a Response: read it/],
  [js('return [new ArrayBuffer(1)];'), {}, 'EXEC_FAILED', /an ArrayBuffer/],
  [js('return [Promise.resolve(1)];'), {}, 'EXEC_FAILED', /await it/],
  ['def run(input, ctx): pass', { a: 1 }, 'EXEC_FAILED', /argument: 'input'.*def run\(ctx, \*\*input\)/],
  ['async def run(input): pass', {}, 'EXEC_FAILED', /'input'.*keyword argument/],
  [py('len(1)'), {}, 'EXEC_FAILED', /has no len\(\)$/],
  [py('pass'), { ctx: 1 }, 'INVALID_PARAMS', /field named ctx/],
  [js('ctx.keep(".");'), {}, 'PERMISSION_DENIED', /refused the request folder/],
  [py('ctx.keep(ctx.workdir)'), {}, 'PERMISSION_DENIED', /refused the request folder/],
])('a common mistake gets a specific message (%#)', async (handler, input, code, message) => {
  const { failure } = await h.run(await h.skill(handler), input);
  expect(failure.body).toMatchObject({ code, message: expect.stringMatching(message) });
});

test('an empty object, a Map with toJSON, and a field named ctx that clashes with no parameter are ordinary data', async () => {
  const skill = await h.skill(js('return [{}, Object.assign(new Map(), { toJSON: () => 1 })];'));
  expect(await h.data(skill)).toEqual([{}, 1]);
  expect(await h.data(await h.skill('def run(**input): return input'), { ctx: 1 })).toEqual({ ctx: 1 });
});

test('a granted variable that is not set is UNAVAILABLE', async () => {
  const skill = await h.skill(py('os.environ["UNSET"]'), 'permissions: {env: [UNSET]}');
  expect((await h.run(skill)).failure.body).toMatchObject({
    code: 'UNAVAILABLE',
    message: 'The variable UNSET is not set for the service.',
  });
});

test('{success: false} with no error fields is ordinary data', async () => {
  expect(await h.data(await h.skill(js('return { success: false };')))).toEqual({ success: false });
});

test.each([
  js('throw new SkillError("Busy.", "BUSY", true);'),
  js('throw new SkillError("Busy.", { code: "BUSY", retryable: true });'),
  py('raise SkillError("Busy.", "BUSY", retryable=True)'),
])('a retryable error is marked as transient (%#)', async (code) =>
  expect((await h.run(await h.skill(code))).failure.transient).toBe('retryable'),
);

test.each([js('throw new Error(process.env.TOKEN);'), py('raise ValueError(os.environ["TOKEN"])')])(
  'a secret is masked in the message and the stack (%#)',
  async (code) => {
    const { failure } = await h.run(await h.skill(code, 'permissions: {env: [TOKEN]}'));
    expect(failure.message).toMatch(/\*\*\*$/);
    expect(failure.detail).toContain('exec.');
    expect(failure.detail).not.toContain('s3cret');
  },
);

test.each([...CONNECTS, py('raise ConnectionResetError("no errno")')])(
  'an uncaught network error is marked as transient (%#)',
  async (code) => {
    const { failure } = await h.run(await h.skill(code, 'permissions: {network: true}'), { port });
    expect(failure).toMatchObject({ code: 'EXEC_FAILED', transient: 'network' });
  },
);

test("an error from a finished call's timer does not fail the next call", async () => {
  const skill = await h.skill(`let release;
    export function run({ first }) {
      if (!first) return new Promise((resolve) => (release = resolve));
      const timer = setInterval(() => { if (release) { clearInterval(timer); setTimeout(release, 1, 'fine'); throw new Error('late'); } }, 1);
    }`);
  await h.data(skill, { first: true });
  expect(await h.data(skill)).toBe('fine');
});

test.each(['import os\nos._exit(1)\ndef run(): pass', 'throw new Error("at import");'])(
  'a skill that fails on import is not started once for each call (%#)',
  async (code) => {
    const skill = await h.skill(code);
    const results = await times(50, () => h.run(skill));
    expect(results.filter(({ failure }) => failure)).toHaveLength(50);
    expect(await h.metric('skillhost_cold_starts_total', { skill: skill.id })).toBeLessThan(15);
  },
);

describe.skipIf(!inject('canConfine'))('an uncaught permission error names the manifest key to add', () => {
  test.each(CONNECTS)('for a socket (%#)', async (code) => {
    const { failure } = await h.run(await h.skill(code), { port });
    expect(failure.body).toMatchObject({
      code: 'PERMISSION_DENIED',
      message: expect.stringMatching(/ctx\.fetch.*permissions\.network/),
    });
  });

  test.each([js('fs.readFileSync(input.file);'), py('open(input["file"])')])(
    'for a file (%#)',
    async (code) => {
      const folder = writeFiles(tempFolder(), { 'a.txt': '' });
      const { failure } = await h.run(await h.skill(code), { file: `${folder}/a.txt` });
      expect(failure.body).toMatchObject({
        code: 'PERMISSION_DENIED',
        message: expect.stringContaining('permissions.read'),
      });
      expect(failure.message).not.toContain(folder);
    },
  );

  test.each([
    [py('os.environ["TOKEN"]'), /TOKEN\. Add it to permissions\.env/],
    [
      py('open("a", "w").close(); os.chmod("a", 0o755); __import__("subprocess").run("./a")'),
      /chmod does nothing/,
    ],
    [py('open("a", "w").close(); os.rename("a", input["folder"] + "/a")'), /permissions\.write/],
    [js('fs.mkdirSync(input.folder + "/new");'), /create it first/],
  ])('or explains another fix (%#)', async (code, advice) => {
    const folder = tempFolder();
    const skill = await h.skill(code, `permissions: {write: ["${folder}/new"]}`);
    expect((await h.run(skill, { folder })).failure.body).toMatchObject({
      code: 'PERMISSION_DENIED',
      message: expect.stringMatching(advice),
    });
  });

  test('a multiprocessing manager explains why it cannot start', async () => {
    const { failure } = await h.run(await h.skill(py('__import__("multiprocessing").Manager()')));
    expect(failure.message).toContain('Manager needs a Unix socket');
  });

  test('a call without effects has no write grants and no sockets', async () => {
    const folder = tempFolder();
    const body = 'socket.socket() if input.get("socket") else open(input["file"], "w").close()';
    const skill = await h.skill(py(body), `permissions: {write: ["${folder}"], network: true}`);
    for (const input of [{ file: `${folder}/a` }, { socket: true }]) {
      await h.data(skill, input);
      expect((await h.run(skill, input, { effectsAllowed: false })).failure.code).toBe('PERMISSION_DENIED');
    }
  });
});

test("a spawned pool finds the handler's functions", async () => {
  const skill = await h.skill(`import multiprocessing
def twice(n): return 2 * n
def run():
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        return pool.map(twice, [1, 2, 3])`);
  expect(await h.data(skill)).toEqual([2, 4, 6]);
});
