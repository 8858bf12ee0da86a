import { describe, expect, test } from 'vitest';
import { manifestLines } from '../../src/skill/declaration.ts';
import { HANDLER, load, problemsOf, skillOf } from './load.ts';

const FULL = `id: track_parcel
name: 包裹查询
version: 1.10
description: Finds a parcel, e.g. a late one. Not for refunds.
parameters:
  properties:
    code: {type: [string, null], max_length: 19}
  required: [code]
output_schema: {type: object}
examples:
  - {input: {code: 2026010100000000001}, thought: Look it up, output: {}}
  - Note: plain text
parameter_examples: {code: [007, 1.10]}
tags: orders, 物流
routing_keywords: [parcel, 12.50]
negative_keywords: refund
example_requests: [Where is it?]
timeout: 1.5
mode: async
allow_parallel: no
concurrency: 8
isolation: fresh
memory: 1Gi
idempotent: true
retry: {attempts: 3, backoff: 250ms}
internal: true
record: false
dependencies: [pydantic>=2]
permissions:
  read: /srv/catalog
  network:
    - api.example.com
    - {host: "127.0.0.1:9000", methods: [get, POST]}
  model: true
  env: [PARCEL_KEY]
  skills: [rate@^1]
`;

const FULL_SKILL = {
  id: 'track_parcel',
  name: '包裹查询',
  version: '1.10.0',
  summary: 'Finds a parcel, e.g. a late one.',
  inputSchema: { type: 'object', properties: { code: { type: ['string', 'null'], maxLength: 19 } } },
  examples: [
    { input: { code: '2026010100000000001' }, thought: 'Look it up', output: {} },
    'Note: plain text',
  ],
  parameterExamples: { code: ['007', '1.10'] },
  tags: ['orders', '物流'],
  routingKeywords: ['parcel', '12.50'],
  negativeKeywords: ['refund'],
  exampleRequests: ['Where is it?'],
  timeoutMs: 1500,
  mode: 'async',
  allowParallel: false,
  concurrency: 8,
  isolation: 'fresh',
  memoryBytes: 2 ** 30,
  idempotent: true,
  retry: { attempts: 3, backoffMs: 250 },
  internal: true,
  record: false,
  dependencies: ['pydantic>=2'],
  permissions: {
    read: ['/srv/catalog'],
    write: [],
    network: [
      { host: 'api.example.com', methods: ['GET', 'HEAD'] },
      { host: '127.0.0.1:9000', methods: ['GET', 'POST'] },
    ],
    model: true,
    env: ['PARCEL_KEY'],
    skills: ['rate@^1'],
  },
};

describe('a manifest', () => {
  test.each([
    ['clean', FULL],
    ['a BOM', `\uFEFF${FULL}`],
    ['CRLF', FULL.replaceAll('\n', '\r\n')],
    ['no-break spaces', FULL.replace(/^ +|^\w+: /gm, (start) => start.replaceAll(' ', '\u00A0'))],
    ['document marks', `---\n${FULL}---\n`],
    ['blank lines and trailing spaces', FULL.replaceAll('\n', '  \n\n')],
  ])('has every key parsed: %s', async (_how, text) => {
    expect(await skillOf(text, HANDLER, 'my skill')).toMatchObject(FULL_SKILL);
  });

  test('grants nothing by default', async () => {
    expect(await skillOf('description: Plain.')).toMatchObject({
      version: '0.0.0',
      inputSchema: { type: 'object' },
      memoryBytes: 512 * 2 ** 20,
      record: true,
      permissions: { read: [], write: [], network: [], model: false, env: [], skills: [], secrets: [] },
    });
  });

  test.each([
    ['name: by_name', 'folder', 'by_name'],
    ['name: For People', 'report_v2', 'report'],
    ['version: 2', 'report-1.2.0', 'report'],
    ['version: 2', 'report@2', 'report'],
    ['version: 2', 'report/1.2.0', 'report'],
    ['version: 2', 'report/v2', 'report'],
    ['version: 2', 'base_64', 'base_64'],
    ['version: 2', 'Café menu', 'Cafe-menu'],
    ['id: 2026010100000000001', 'folder', '2026010100000000001'],
  ])('%s in %s has the id %s', async (manifest, folder, id) => {
    expect((await skillOf(manifest, HANDLER, folder)).id).toBe(id);
  });

  test.each([
    ['2', '2.0.0'],
    ['1.0', '1.0.0'],
    ['v1.20', '1.20.0'],
    ['"3.1.4-beta.1"', '3.1.4-beta.1'],
  ])('version %s is %s', async (typed, version) => {
    expect((await skillOf(`version: ${typed}`)).version).toBe(version);
  });

  test.each([
    ["Use when: it's late", "Use when: it's late"],
    ['Handles these:', 'Handles these:'],
    ['First line\n  and more: here', 'First line and more: here'],
    ['`grep` for people', '`grep` for people'],
    ['[beta] Finds things', '[beta] Finds things'],
    ['\n  Use when: asked', 'Use when: asked'],
    ['|\n  description: a: b', 'description: a: b'],
  ])('accepts the unquoted description %j', async (typed, description) => {
    const schema = 'input_schema:\n  properties:\n    at: {type: string, description: Format: ISO}';
    expect(await skillOf(`description: ${typed}\ntimeout: 2s\n${schema}`)).toMatchObject({
      description,
      timeoutMs: 2000,
      inputSchema: { properties: { at: { description: 'Format: ISO' } } },
    });
  });

  test('keeps integers exact, and the source text of numbers where a schema expects a string', async () => {
    const { inputSchema } = await skillOf(`input_schema:
      properties:
        count: {type: integer, default: 9007199254740993}
        release: {type: string, enum: [1.0, 1.10], default: 1.10}
        1.50: {type: number, default: 1.50}`);
    expect(inputSchema.properties).toEqual({
      count: { type: 'integer', default: 9007199254740993n },
      release: { type: 'string', enum: ['1.0', '1.10'], default: '1.10' },
      '1.50': { type: 'number', default: 1.5 },
    });
  });

  test('expands anchors and merge keys, and treats __proto__ as data', async () => {
    const skill = await skillOf(
      'x-text: &text {type: string}\ninput_schema: {properties: {a: {<<: *text, title: A}, __proto__: *text}}',
      { ...HANDLER, 'config.json': '{"__proto__": {"polluted": 2026010100000000001}}' },
    );
    expect(Object.entries(skill.inputSchema.properties!)).toEqual([
      ['a', { type: 'string', title: 'A' }],
      ['__proto__', { type: 'string' }],
    ]);
    expect(Object.entries(skill.config)).toEqual([['__proto__', { polluted: 2026010100000000001n }]]);
  });

  test('maps a path to its line number', async () => {
    const lineOf = await manifestLines(await skillOf(FULL));
    const paths = [
      ['input_schema', 'properties', 'code'],
      ['examples', 1],
      ['permissions', 'network', 1, 'x'],
      ['nope'],
    ];
    expect(paths.map(lineOf)).toEqual([7, 12, 33, 1]);
  });
});

describe('a problem names the file, the line and the cause', () => {
  test.each([
    ['id: a\ntimout: 5s', 'skill.yaml:2 warning: unknown key "timout"; did you mean "timeout"?'],
    [
      'id: a\npermissions:\n  netwrok: true',
      'skill.yaml:3 warning: unknown key "netwrok"; did you mean "network"?',
    ],
    [
      'id: a\ninputSchema: {}',
      'skill.yaml:2 warning: unknown key "inputSchema"; did you mean "input_schema"?',
    ],
    ['input_schema:\n  type: object\n  requried: [a]', /^skill.yaml:3 .*"requried".*"required"/],
    ['id: has space', /^skill.yaml:1 error: id must be/],
    ['id: a\n\nversion: one', 'skill.yaml:3 error: version must be a version such as 1.2.0, not one'],
    ['timeout: 1,5s', /^skill.yaml:1 error: timeout must be a duration/],
    ['timeout: 0', /error: timeout must be/],
    ['timeout: 30d', /error: timeout must be .* at most 1d/],
    ['memory: lots', /error: memory must be a size/],
    ['concurrency: 2.5', /error: concurrency must be a whole number/],
    ['record: never', /error: record must be true or false/],
    ['input_schema: {type: array}', /error: input_schema.type must be object/],
    ['id: a\nid: b', /^skill.yaml:2 error: not valid YAML: duplicate/],
    ['id: a\ndescription: [unclosed', /^skill.yaml:2 error: not valid YAML/],
    ['permissions:\n\tmodel: true', /^skill.yaml:2 error: not valid YAML: tab/],
    ['description: A key that slipped\n  record: false', /^skill.yaml:2 error: not valid YAML/],
    ['id: a\n---\nid: b', /error: .*several YAML documents/],
    ['steps:\n  - skill: b\n    inputs:\n      x: {{request.x}}', /^skill.yaml:4 error: .*needs quotes/],
    ['- a list', /error: the file must be a mapping/],
    ['', /error: the file must be a mapping .* not empty/],
    [
      Buffer.from('id: a\nname: caf\xe9', 'latin1'),
      'skill.yaml:2 error: the file is not UTF-8 text; save it as UTF-8',
    ],
  ])('%j', async (manifest, problem) => {
    expect(await problemsOf(manifest)).toEqual([
      typeof problem === 'string' ? problem : expect.stringMatching(problem),
    ]);
  });

  test.each([
    ['{\n  "a": 1,\n}', /^config.json:3 error: not valid JSON: .*comma/],
    ['{\n  // why\n  "a": 1}', /^config.json:2 error: .*comments/],
    ['{\n  “a”: 1}', /^config.json:2 error: .*straight double quotes/],
    ['[1]', /^config.json:1 error: the file must be an object/],
    ['['.repeat(100_000), /^config.json:1 error: .*nested more than 128/],
  ])('config.json %#', async (config, problem) => {
    expect(await problemsOf('id: a', { ...HANDLER, 'config.json': config })).toEqual([
      expect.stringMatching(problem),
    ]);
  });

  test('a skill that fails to load still reports its id and version', async () => {
    expect(await load({ 'skill.yaml': 'id: rate\nversion: "2.1"\ntags: [' })).toMatchObject({
      id: 'rate',
      version: '2.1.0',
    });
    expect(await load({ 'skill.yaml': '{' }, 'rate_v3')).toMatchObject({ id: 'rate', version: '3.0.0' });
  });
});

describe('limits', () => {
  const levels = (item: (previous: string) => string) =>
    Array.from({ length: 30 }, (_, n) => `x-${n + 1}: &a${n + 1} ${item(`*a${n}`)}`).join('\n');

  test.each([
    ['an alias bomb', `x-0: &a0 [ha]\n${levels((a) => `[${a}, ${a}, ${a}]`)}`, /too large once its aliases/],
    [
      'a long text repeated',
      `x-0: &a ${'ha'.repeat(50_000)}\ntags: [${'*a, '.repeat(5000)}]`,
      /too large once/,
    ],
    ['an alias inside itself', 'metadata: &a [*a]', /alias/],
    ['deep nesting', `metadata: ${'['.repeat(5000)}${']'.repeat(5000)}`, /nest/],
    ['a huge file', `# ${'x'.repeat(3 * 2 ** 20)}`, /larger than 2 MB/],
  ])('%s is rejected', async (_what, manifest, cause) => {
    expect(await problemsOf(manifest)).toEqual([expect.stringMatching(cause)]);
  });

  test('problems over the limit are counted, and never hide an error', async () => {
    const keys = Array.from({ length: 500 }, (_, n) => `strange${n}: 1`).join('\n');
    const problems = await problemsOf(`${keys}\nmode: later`);
    expect(problems.slice(50)).toEqual([
      expect.stringMatching(/error: mode/),
      expect.stringMatching(/and 450 more/),
    ]);
  });
});

describe('a manifest with only a description', () => {
  const manifest = 'description: Adds numbers.';

  test.each([
    'main.py',
    'index.ts',
    'src/exec.js',
    'Exec.py',
    'exec.py.txt',
    'run.sh',
    'prompt.txt',
    'PROMPT.md',
  ])('does not become a model skill next to %s', async (file) => {
    expect(await problemsOf(manifest, { [file]: 'x' })).toEqual([
      expect.stringContaining(`${file}:1 error: ${file} is not used`),
    ]);
  });

  test('may have a validator with its modules, and tests; with a prompt it may have any file', async () => {
    const supporting = { 'validator.py': 'from lib import rules', 'lib/rules.py': '', 'tests/make.py': '' };
    expect((await skillOf(manifest, supporting)).kind.name).toBe('model');
    expect((await skillOf(manifest, { 'prompt.md': 'Add.', 'main.py': '' })).kind.name).toBe('model');
  });
});

test('a SKILL.md description keeps its #, and doubtful text is reported with its line', async () => {
  const { skill } = await load({
    'SKILL.md': '---\nname: sample\ndescription: Posts to the #releases channel\n---\n',
  });
  expect(skill?.description).toBe('Posts to the #releases channel');
  expect(await problemsOf('id: a\ndescription: Press the # key')).toEqual([
    expect.stringMatching(/^skill.yaml:2 warning: "# key"/),
  ]);
});

test.each([
  ['{"bad name": a}', /not a valid header name/],
  ['{A: "a\\r\\nB: b"}', /one line of ASCII text/],
  ['{A: a, a: b}', /listed twice/],
])('rejects the grant headers %s', async (headers, message) => {
  expect(await problemsOf(`permissions: {network: [{host: a.example, headers: ${headers}}]}`)).toEqual([
    expect.stringMatching(message),
  ]);
});
