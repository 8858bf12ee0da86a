import { Composer, isAlias, isMap, isNode, isScalar, isSeq, Lexer, LineCounter, Parser, visit } from 'yaml';
import type { Alias, CST, Node, Scalar, ScalarTag, YAMLError, YAMLMap } from 'yaml';
import type { JsonPath } from '../core/arguments.ts';
import { JSON_LIMITS, type Json } from '../core/json.ts';
import { headOf } from '../schema/values.ts';
import { TextError, type Document } from './document.ts';
import { SKILL_LIMITS } from './limits.ts';
import { quoteProse, restoreProse } from './yaml-prose.ts';

/** The result of parsing one YAML file. It is plain data, so it can be cached on disk. */
export interface ParsedYaml {
  value: Json;
  /** The source text of each number that would print differently, by its path. */
  spellings: Map<string, string>;
  lines: LineTree;
  warnings: NonNullable<Document['warnings']>;
}

interface LineTree {
  line: number;
  children?: Map<string, LineTree>;
}

/**
 * Parses YAML 1.2 with merge keys, exact integers and unquoted prose. Throws `TextError`.
 * A caller that has cached the result of `parseYaml(text)` passes it as `parsed`.
 */
export function parseYamlDocument(text: string, parsed: ParsedYaml = parseYaml(text)): Document {
  const { value, spellings, warnings, lines: topLevelLines } = parsed;
  let allLines: LineTree | undefined;
  return {
    value,
    warnings,
    spellingOf: (path) => spellings.get(path.join('\0')),
    // Few files ever report a problem below the top level, so those lines are found on demand, to save memory.
    lineOf: (path) =>
      findLine(path.length <= 1 ? topLevelLines : (allLines ??= parseYaml(text, Infinity).lines), path),
  };
}

/** Text copied from a web page has no-break spaces in its indentation and after its keys. */
const LINE_PREFIX = /^[ \u00A0]*(?:-[ \u00A0]+)?(?:[\w-]+:[ \u00A0]*)?/gm;

/** The total length of text that is parsed for one file, since each repair costs another parse. */
const MAX_PARSED_LENGTH = SKILL_LIMITS.textBytes;

/** Records line numbers down to `lineDepth` levels. Throws `TextError`. */
export function parseYaml(source: string, lineDepth = 1): ParsedYaml {
  let text = source.includes('\u00A0')
    ? source.replace(LINE_PREFIX, (prefix) => prefix.replaceAll('\u00A0', ' '))
    : source;
  const { stackTraceLimit } = Error;
  for (let parsedLength = 0; ; parsedLength += text.length) {
    try {
      // The library creates an Error for every bad token. Without stack traces, a flood of them stays cheap.
      Error.stackTraceLimit = 0;
      const { root, lineAt } = parseTree(text);
      const warnings = restoreProse(root, text).map(({ offset, message }) => ({
        line: lineAt(offset),
        message,
      }));
      return { ...toJson(root, lineAt), warnings, lines: mapLines(root, lineDepth, lineAt) };
    } catch (thrown) {
      if (!(thrown instanceof YamlSyntaxError)) throw thrown;
      const repaired = parsedLength < MAX_PARSED_LENGTH ? quoteProse(text, thrown.line) : undefined;
      if (!repaired)
        throw /^\s*```/.test(text)
          ? new YamlSyntaxError('remove the ``` lines of the Markdown fence', 1)
          : thrown;
      text = repaired;
    } finally {
      Error.stackTraceLimit = stackTraceLimit;
    }
  }
}

class YamlSyntaxError extends TextError {
  constructor(reason: string, line: number) {
    super(`not valid YAML: ${reason}`, line);
  }
}

type LineAt = (offset: number) => number;

/** `!!float 1` is valid YAML, but the library's own float tags need a point or an exponent. */
const WHOLE_FLOAT: ScalarTag = {
  tag: 'tag:yaml.org,2002:float',
  default: true,
  test: /^[-+]?\d+$/,
  resolve: Number,
};

/** Duplicate keys are left to `toJson`, because the library's check takes quadratic time. */
const OPTIONS = { schema: 'core', customTags: [WHOLE_FLOAT], resolveKnownTags: false, uniqueKeys: false };

function parseTree(text: string): { root: Node | undefined; lineAt: LineAt } {
  const counter = new LineCounter();
  // An error at the end of the file belongs to its last line of text.
  const lastOffset = Math.max(0, text.trimEnd().length - 1);
  const lineAt: LineAt = (offset) => counter.linePos(Math.min(offset, lastOffset)).line;
  let root: Node | undefined;
  const documents = new Composer(OPTIONS).compose(readTokens(text, counter), true, text.length);
  for (const { contents, errors, warnings } of documents) {
    const error =
      errors.toSorted((a, b) => a.pos[0] - b.pos[0])[0] ??
      warnings.find(({ code }) => code === 'TAG_RESOLVE_FAILED');
    if (error) {
      const reason = headOf(error.message, 200).replace(/^[A-Z](?=[a-z ])/, (first) => first.toLowerCase());
      throw new YamlSyntaxError(reason, lineAt(errorOffset(error, errors)));
    }
    if (!contents || (isScalar(contents) && contents.value === null)) continue;
    if (root) throw new TextError('the file contains several YAML documents; remove the --- between them');
    root = contents;
  }
  return { root, lineAt };
}

/** A manifest of the largest allowed size has about half as many. */
const MAX_TOKENS = 1_000_000;

/** Enforces the limits while parsing, so an oversized file is rejected before its syntax tree fills the heap. */
function* readTokens(text: string, counter: LineCounter): Generator<CST.Token> {
  const parser = new Parser(counter.addNewLine);
  counter.addNewLine(0);
  let count = 0;
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      yield token;
      if (token.type === 'error') return;
    }
    if (++count > MAX_TOKENS) throw new TextError(`the file has more than ${MAX_TOKENS} YAML tokens`);
    // Besides the open collections, the stack holds the document and one scalar.
    if (parser.stack.length > JSON_LIMITS.depth + 2)
      throw new YamlSyntaxError(
        `it is nested more than ${JSON_LIMITS.depth} deep`,
        counter.lineStarts.length,
      );
  }
  yield* parser.end();
}

/** The parser reads an over-indented key as the end of the value above it. The mistake is on the key's line. */
function errorOffset({ code, pos: [start] }: YAMLError, errors: readonly YAMLError[]): number {
  if (code !== 'BLOCK_AS_IMPLICIT_KEY') return start;
  const key = errors.find((other) => other.code === 'MULTILINE_IMPLICIT_KEY' && other.pos[0] === start);
  return key?.pos[1] ?? start;
}

/** Expands aliases into copies, within a budget, so that no later traversal of the value can explode or loop. */
function toJson(root: Node | undefined, lineAt: LineAt): Pick<ParsedYaml, 'value' | 'spellings'> {
  const spellings = new Map<string, string>();
  const path: (string | number)[] = [];
  let aliasTargets: Map<Alias, Node | undefined> | undefined;
  let values = 0;
  let characters = 0;

  const syntaxError = (reason: string, node: unknown): TextError =>
    new YamlSyntaxError(reason, lineAt(startOf(node)));
  const spend = (length: number, depth: number): void => {
    characters += length;
    if (++values > SKILL_LIMITS.yamlValues || characters > 2 * SKILL_LIMITS.textBytes)
      throw new TextError('the document is too large once its aliases are expanded');
    if (depth > JSON_LIMITS.depth) throw new TextError('an alias refers to itself, or is nested too deeply');
  };
  const dereference = (node: unknown): unknown => {
    if (!isAlias(node)) return node;
    const target = (aliasTargets ??= findAliasTargets(root)).get(node);
    if (!target) throw syntaxError(`the alias *${headOf(node.source, 80)} has no anchor before it`, node);
    return target;
  };

  /** A mapping's own keys override merged ones, and earlier merges override later ones. */
  const membersOf = (map: YAMLMap, depth: number): Map<string, unknown> => {
    const members = new Map<string, unknown>();
    const ownKeys = new Set<string>();
    for (const pair of map.items) {
      const key = dereference(pair.key);
      // YAML reads `{{x}}` as a mapping whose key is a mapping.
      if (!isScalar(key)) throw syntaxError('a value that starts with {{ needs quotes around it', pair.key);
      if (key.type === 'PLAIN' && key.value === '<<') {
        mergeInto(members, pair.value, depth + 1);
        continue;
      }
      const name = keyText(key);
      if (ownKeys.has(name)) throw syntaxError(`duplicate key "${headOf(name, 80)}"`, pair.key);
      ownKeys.add(name);
      members.set(name, pair.value);
    }
    return members;
  };
  const mergeInto = (members: Map<string, unknown>, node: unknown, depth: number): void => {
    const merged = dereference(node);
    spend(0, depth);
    for (const source of isSeq(merged) ? merged.items.map(dereference) : [merged]) {
      if (!isMap(source)) throw syntaxError('<< takes a mapping or a list of mappings', node);
      spend(0, depth);
      for (const [name, member] of membersOf(source, depth)) {
        // Charged as text: a merged member counts as a value when it is converted.
        characters++;
        if (!members.has(name)) members.set(name, member);
      }
    }
  };

  const convertAt = (key: string | number, node: unknown): Json => {
    path.push(key);
    if (typeof key === 'string') characters += key.length;
    const value = convert(dereference(node));
    path.pop();
    return value;
  };
  const convert = (node: unknown): Json => {
    const value = (isScalar(node) ? node.value : null) as Json;
    spend(typeof value === 'string' ? value.length : 0, path.length);
    if (isSeq(node)) return node.items.map((item, index) => convertAt(index, item));
    if (isMap(node)) {
      const members = [...membersOf(node, path.length)];
      return Object.fromEntries(members.map(([name, member]) => [name, convertAt(name, member)]));
    }
    if (typeof value !== 'number') return value;
    const spelling = (node as Scalar).source ?? '';
    if (spelling.length < 16 && String(value) === spelling) return value;
    const key = path.join('\0');
    characters += key.length + spelling.length;
    spellings.set(key, spelling);
    return exactNumber(spelling, value);
  };
  return { value: convert(dereference(root)), spellings };
}

/** One pass for all aliases. The library's `Alias.resolve` searches the document again for each one. */
function findAliasTargets(root: Node | undefined): Map<Alias, Node | undefined> {
  const anchors = new Map<string, Node>();
  const targets = new Map<Alias, Node | undefined>();
  visit(root ?? null, {
    Alias: (_key, alias) => void targets.set(alias, anchors.get(alias.source)),
    Value: (_key, node) => void (node.anchor && anchors.set(node.anchor, node)),
  });
  return targets;
}

function exactNumber(spelling: string, approximate: number): Json {
  // JSON has no .inf or .nan.
  if (!Number.isFinite(approximate)) return spelling;
  const isInteger = /^(?:[-+]?\d+|0x[\da-f]+|0o[0-7]+)$/i.test(spelling);
  return isInteger && !Number.isSafeInteger(approximate) ? BigInt(spelling) : approximate;
}

/** A numeric key keeps its spelling: `1.10` is not `1.1`. */
function keyText({ value, source }: Scalar): string {
  return typeof value === 'number' ? (source ?? '') : String(value);
}

function startOf(node: unknown): number {
  return (isNode(node) && node.range?.[0]) || 0;
}

/** A mapping's member is on the line of its key. */
function mapLines(node: unknown, depth: number, lineAt: LineAt, start = startOf(node)): LineTree {
  const line = lineAt(start);
  if (depth === 0 || !(isMap(node) || isSeq(node))) return { line };
  const children = new Map<string, LineTree>();
  if (isSeq(node))
    for (const [index, item] of node.items.entries())
      children.set(String(index), mapLines(item, depth - 1, lineAt));
  else
    for (const { key, value } of node.items)
      if (isScalar(key)) children.set(keyText(key), mapLines(value, depth - 1, lineAt, startOf(key)));
  return { line, children };
}

function findLine(tree: LineTree, [key, ...rest]: JsonPath): number {
  const child = key === undefined ? undefined : tree.children?.get(String(key));
  return child ? findLine(child, rest) : tree.line;
}
