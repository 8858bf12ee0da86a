import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, inject, test } from 'vitest';
import { parse } from 'yaml';
import { packageRoot } from '../../src/core/files.ts';
import { runCli } from '../support/cli.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';
import { startRegistry } from './registry.ts';

const PYTHON = `from __future__ import annotations
import enum, functools, os
from dataclasses import dataclass, field
from datetime import date, timedelta
from os.path import join
from typing import Annotated, Callable, Literal, TypedDict
import rates

class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"

@dataclass
class Box:
    kg: float
    inside: list[Box] = field(default_factory=list)

class Quote(TypedDict):
    price: float
    arrives: date

def quote(box: Box, sent: date, speed: Speed = Speed.SLOW, note: str | None = None, home: str = os.environ["HOME"]) -> Quote:
    """Quotes a parcel: "{{request.box}}" # as text.

    Args:
        box (Box): What is sent,
            with its contents.
        sent: The day: today or later.

    Returns:
        The quote.

    Not for letters.
    """
    return {"price": rates.PER_KG * (box.kg + sum(each.kg for each in box.inside)), "arrives": sent + timedelta(1 if speed is Speed.FAST else 3)}

@functools.lru_cache
def add(a: int, b: int = 2) -> int:
    """Adds.

    Parameters
    ----------
    a, b : int
        A term.
    """
    return a + b

async def greet(ctx, name: Annotated[str, "Who."], tone: Literal["warm", "cool"] = "warm"):
    """Greets.

    :param str tone: How.
    :returns: A greeting.
    """
    return {"text": f"{tone} {name}", "has_id": bool(ctx.id)}

def apply(function: Callable[[int], int]): ...
def shift(ctx: int): ...
def _private(): ...
`;

const TYPESCRIPT = `import { z } from 'zod';
import type { Unused } from 'a-package-of-types';
import { shout } from './lib/text';

export const announce = {
  description: 'Announces.',
  inputSchema: z.object({
    text: z.string().describe('What.').refine((text) => text !== 'secret', 'must be public').transform(shout),
    times: z.number().int().min(1).default(1),
    none: z.tuple([]).optional(),
  }),
  outputSchema: z.object({ said: z.string() }),
  execute: async ({ text, times }: { text: string; times: number }) => ({ said: text.repeat(times) }),
};
export const tools = { announce, 'on client': { inputSchema: z.object({}) } };
export function plain() {}
`;

const folder = tempFolder();
const manifest = (id: string, root = folder) =>
  parse(readFileSync(join(root, 'skills', id, 'skill.yaml'), 'utf8'));
const importFile = (file: string, cwd = folder, env = {}) =>
  runCli(['import', 'functions', file, '--out', 'skills'], { cwd, env });

describe('imported functions', () => {
  let service: TestService;
  let reports: string[];
  beforeAll(async () => {
    writeFiles(folder, {
      'my-shipping.py': PYTHON,
      'rates.py': 'PER_KG = 2',
      '.env': 'KEY=1',
      'node_modules/zod/package.json': readFileSync(join(packageRoot, 'node_modules/zod/package.json')),
      'tools.ts': TYPESCRIPT,
      'lib/text.ts': 'export const shout = (text: string) => `${text}!`;',
    });
    const registry = await startRegistry();
    const results = [await importFile('my-shipping.py'), await importFile('tools.ts', folder, registry.env)];
    registry.close();
    expect(results).toMatchObject([
      { code: 0, stderr: '' },
      { code: 0, stderr: '' },
    ]);
    reports = results.map(({ stdout }) => stdout);
    service = await startService({ folder, settings: { data: join(folder, '.skillhost') } });
  }, 120_000);
  afterAll(() => service.close());

  test('are the public functions and the tools, and the rest is listed with a reason', async () => {
    const { skills } = (await service.request('GET', '/v1/skills')).body;
    expect(skills.map(({ id }: any) => id)).toEqual(['add', 'announce', 'greet', 'quote']);
    expect(reports[0]).toMatch(/skipped apply\n.*its parameter function has the type Callable/);
    expect(reports[0]).toMatch(/skipped shift\n.*ctx would get the call's context/);
    expect(reports[1]).toMatch(/skipped plain\n.*plain function[^]*skipped on_client\n.*no execute function/);
    expect(existsSync(join(service.skillsDir, '_my_shipping/.env'))).toBe(false);
  });

  test('have schemas and descriptions from hints and docstrings', () => {
    const { description, input_schema, output_schema } = manifest('quote');
    expect(description).toBe('Quotes a parcel: "{{request.box}}" # as text.\n\nNot for letters.');
    expect(input_schema.required).toEqual(['box', 'sent']);
    expect(input_schema.properties).toEqual({
      box: { $ref: '#/$defs/Box', description: 'What is sent, with its contents.' },
      sent: { type: 'string', format: 'date', description: 'The day: today or later.' },
      speed: { type: 'string', enum: ['slow', 'fast'], default: 'slow' },
      note: { anyOf: [{ type: 'string' }, { type: 'null' }] },
      home: { type: 'string' },
    });
    expect(output_schema.required).toEqual(['price', 'arrives']);
    expect(manifest('add').input_schema.properties.b).toEqual({
      type: 'integer',
      description: 'A term.',
      default: 2,
    });
    expect(manifest('greet').description).toBe('Greets.');
    expect(manifest('greet').input_schema.properties).toEqual({
      name: { type: 'string', description: 'Who.' },
      tone: { type: 'string', enum: ['warm', 'cool'], description: 'How.', default: 'warm' },
    });
  });

  test('run with the types that they name', async () => {
    const input = { box: { kg: 1, inside: [{ kg: 2 }] }, sent: '2030-01-31', speed: 'fast' };
    expect((await service.invoke('quote', input)).data).toEqual({ price: 6, arrives: '2030-02-01' });
    expect((await service.invoke('quote', { ...input, box: { inside: [] } })).error.code).toBe(
      'INVALID_PARAMS',
    );
    expect((await service.invoke('add', { a: 1 })).data).toBe(3);
    expect((await service.invoke('greet', { name: 'Ada' })).data).toEqual({ text: 'warm Ada', has_id: true });
  });

  test("apply a zod schema's transforms and refinements, with its package pinned", async () => {
    expect(manifest('announce').input_schema).toMatchObject({
      required: ['text'],
      properties: { text: { description: 'What.' } },
    });
    expect(
      JSON.parse(readFileSync(join(service.skillsDir, 'announce/package.json'), 'utf8')).dependencies,
    ).toEqual({
      zod: expect.stringMatching(/^\d+\.\d+\.\d+$/),
    });
    expect((await service.invoke('announce', { text: 'hi', times: 2 })).data).toEqual({ said: 'hi!hi!' });
    expect((await service.invoke('announce', { text: 'hi', none: [] })).success).toBe(true);
    expect((await service.invoke('announce', { text: 'hi', none: [1] })).error.code).toBe('INVALID_PARAMS');
    expect((await service.invoke('announce', { text: 'secret' })).error).toMatchObject({
      code: 'INVALID_PARAMS',
      message: 'text: must be public',
    });
  });

  test('pass lint, until their code no longer agrees with them', async () => {
    const signatureFindings = async () => {
      const { code, stdout } = await runCli(['lint', '--json'], { cwd: folder });
      return [
        code,
        ...JSON.parse(stdout).findings.flatMap(({ rule, message }: any) =>
          /signature/.test(rule) ? message : [],
        ),
      ];
    };
    expect(await signatureFindings()).toEqual([0]);
    writeFiles(service.skillsDir, {
      '_tools/tools.ts': TYPESCRIPT.replace('times: z', 'to: z.string(), times: z'),
    });
    writeFiles(service.skillsDir, { '_my_shipping/my-shipping.py': PYTHON.replace('a: int,', 'a: str,') });
    expect(await signatureFindings()).toEqual([
      1,
      '"a" is integer in input_schema, but the handler takes string.',
      'The handler needs "to", but input_schema does not require it.',
    ]);
  });
});

test('importing again raises versions, keeps edits, and writes nothing if the code was edited on both sides', async () => {
  const source = (parameters: string) => `def add(${parameters}) -> int: ...\ndef ping() -> str: ...\n`;
  const cwd = writeFiles(tempFolder(), { 'calc.py': source('a: int') });
  await importFile('calc.py', cwd);
  const edited = `${readFileSync(join(cwd, 'skills/add/skill.yaml'), 'utf8')}timeout: 3s\n`;
  writeFiles(cwd, { 'skills/add/skill.yaml': edited, 'calc.py': source('a: int, b: int') });
  expect((await importFile('calc.py', cwd)).stdout).toContain('breaking: b is now required');
  expect([manifest('add', cwd), manifest('ping', cwd)]).toMatchObject([
    { version: '2.0.0', timeout: '3s' },
    { version: '1.0.1' },
  ]);

  writeFiles(cwd, {
    'skills/_calc/calc.py': `${source('a: int, b: int')}# mine\n`,
    'calc.py': source('c: int'),
  });
  expect(await importFile('calc.py', cwd)).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('refused _calc'),
  });
  expect(manifest('add', cwd).version).toBe('2.0.0');
});

test('a module of a package is imported with the package, and with the data files that are named', async () => {
  const cwd = writeFiles(tempFolder(), {
    'app/__init__.py': '',
    'app/rates.json': '{"eur": 2}',
    'app/rates.py':
      'import json, pathlib\nRATES = json.loads(pathlib.Path(__file__).with_name("rates.json").read_text())',
    'app/tools.py':
      'import app.rates\nfrom .rates import RATES\ndef rate(): return [RATES, RATES is app.rates.RATES]',
  });
  expect((await importFile('app/tools.py', cwd)).stderr).toMatch(
    /^.*app\/rates\.py:2: FileNotFoundError.*--copy.*\n$/,
  );
  await runCli(['import', 'functions', 'app/tools.py', '--out', 'skills', '--copy', 'app/rates.json'], {
    cwd,
  });
  expect(JSON.parse((await runCli(['run', 'rate'], { cwd })).stdout).data).toEqual([{ eur: 2 }, true]);
});

test.runIf(inject('canConfine'))('the file is read inside the sandbox', async () => {
  const cwd = tempFolder();
  writeFiles(cwd, { 'tools.py': `open(${JSON.stringify(join(cwd, 'marker'))}, "w")\ndef f(): ...` });
  expect(await importFile('tools.py', cwd)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('PERMISSION_DENIED'),
  });
  expect(existsSync(join(cwd, 'marker'))).toBe(false);
});

test('lint compares a hand-written manifest with its handler', async () => {
  const schema = (properties: string, required = '') =>
    `input_schema: {properties: {${properties}}, required: [${required}]}`;
  const cwd = tempFolder();
  writeFiles(join(cwd, 'skills'), {
    ...codeSkill(
      'agrees',
      'def run(ctx, a: dict, b: float = 1, **rest): ...',
      schema('a: {type: object, properties: {x: {}}}, b: {type: integer}, c: {}', 'a'),
    ),
    ...codeSkill('renamed', 'def run(order_id: str, page: int = 1): ...', schema('id: {type: string}', 'id')),
    ...codeSkill(
      'narrower',
      'def run(n: int) -> list: ...',
      `${schema('n: {type: number}', 'n')}\noutput_schema: {type: object}`,
    ),
    ...codeSkill('unread', 'import not_installed\ndef run(): ...'),
  });
  const rulesOf = async (...flags: string[]) =>
    JSON.parse((await runCli(['lint', '--json', ...flags], { cwd })).stdout)
      .findings.filter(({ rule }: any) => /signature/.test(rule))
      .map(({ skill, rule, message }: any) => `${skill} ${rule}: ${message}`)
      .sort();
  expect(await rulesOf()).toEqual([
    expect.stringMatching(/^narrower signature-differs: .*the type of n was number and is now integer/),
    'narrower signature-mismatch: The result is object in output_schema, but the handler returns array.',
    'renamed signature-differs: The handler has the parameter "page", but input_schema does not.',
    'renamed signature-differs: input_schema has "id", but the handler has no such parameter and never gets it.',
    'renamed signature-mismatch: The handler needs "order_id", but input_schema does not require it.',
    expect.stringMatching(/^unread unread-signature: .*not_installed/),
  ]);
  expect(await rulesOf('--static')).toEqual([]);
});
