import { expect, test } from 'vitest';
import { parseYamlDocument } from '../../src/skill/yaml.ts';

test.each([
  ['a: &x {p: 1, q: 2}\nb: {q: 3, <<: *x}', { a: { p: 1, q: 2 }, b: { p: 1, q: 3 } }],
  ['<<: [{a: 1}, {a: 2, b: 3}]', { a: 1, b: 3 }],
  ['"<<": 1', { '<<': 1 }],
  ['[&x 1, &y [*x], &x 2, *y, *x]', [1, [1], 2, [1], 2]],
  ['{1.10: a, 007: b}', { '1.10': 'a', '007': 'b' }],
  ['[.inf, 0x1F, 2020-01-01, !!float 1, !!str 1]', ['.inf', 31, '2020-01-01', 1, '1']],
  ['%YAML 1.1\n---\nno: yes', { no: 'yes' }],
  ['---\n---\na: 1\n---\n', { a: 1 }],
])('parses %j', (text, value) => {
  expect(parseYamlDocument(text).value).toEqual(value);
});

test('a key named __proto__ is an ordinary key', () => {
  expect(Object.entries(parseYamlDocument('__proto__: {a: 1}').value!)).toEqual([['__proto__', { a: 1 }]]);
});

test.each([
  ['```yaml\na: 1\n```', 1, /Markdown fence/],
  ['a: 1\nb: *missing', 2, /no anchor/],
  ['a: 1\nb: !custom x', 2, /unresolved tag/],
  ['a: 1\n<<: text', 2, /takes a mapping/],
  ['a: &a {<<: *a}', 1, /refers to itself/],
])('rejects %j', (text, line, message) => {
  expect(() => parseYamlDocument(text)).toThrow(
    expect.objectContaining({ line, message: expect.stringMatching(message) }),
  );
});

test('rejects a file with too many tokens', () => {
  expect(() => parseYamlDocument('\n'.repeat(1_000_001))).toThrow('more than 1000000 YAML tokens');
});

test.each([
  ['description: Posts to the #releases channel', { description: 'Posts to the #releases channel' }],
  ['description: #1 choice for C# code\nid: a', { description: '#1 choice for C# code', id: 'a' }],
  ['description: Closes\n  order #12 too ', { description: 'Closes order #12 too' }],
  ['description: Closes #12\n  too', { description: 'Closes #12 too' }],
  ['description: Use when: #ops asks', { description: 'Use when: #ops asks' }],
  ['description: 10 #tags', { description: '10 #tags' }],
  ['name: Our own #ops bot', { name: 'Our own #ops bot' }],
  ['example_requests:\n- tell #ops\n- #ops it', { example_requests: ['tell #ops', '#ops it'] }],
  [
    '{description: A city, such as Oslo, or 1.10, type: a}',
    { description: 'A city, such as Oslo, or 1.10', type: 'a' },
  ],
  ['description: A city  # checked', { description: 'A city' }],
  ['description: A city. # checked', { description: 'A city.' }],
  ['description: "A city" #checked', { description: 'A city' }],
  ['name: pdf # the id\nretry: 2 #twice\nid: a # b', { name: 'pdf', retry: 2, id: 'a' }],
])('reads the prose in %j whole', (text, value) => {
  const document = parseYamlDocument(text);
  expect([document.value, document.warnings]).toEqual([value, []]);
});

test.each([
  ['description: Press the # key', '# key'],
  ['description: Posts to\n  #releases too', '#releases too'],
  ['name: pdf #2', '#2'],
  ['description: &more of the same', '&more'],
  ['text: Order #123 is late', '#123 is late'],
  ['default: #fff', '#fff'],
  ['input: {text: Hello, my world}', 'my world'],
])('warns that part of %j is not in the value', (text, rest) => {
  expect(parseYamlDocument(`id: a\n${text}`).warnings).toEqual([
    { line: 2, message: expect.stringContaining(`"${rest}" is read as`) },
  ]);
});
