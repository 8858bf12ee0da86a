import {
  CORE_SCHEMA,
  type Event,
  EVENT_ID,
  floatCoreTag,
  getScalarValue,
  intCoreTag,
  loadAll,
  mapTag,
  mergeTag,
  NOT_RESOLVED,
  parseEvents,
  type ScalarTagDefinition,
  YAMLException,
} from 'js-yaml';
import type { JsonPath } from '../core/arguments.ts';
import { type Json, JSON_LIMITS } from '../core/json.ts';
import { type Document, lineAt, TextError } from './document.ts';
import { SKILL_LIMITS } from './limits.ts';

// js-yaml reads a manifest in a third of the time that `yaml` takes, which decides how fast a large catalog starts.

/** Each mended line costs another parse. */
const MAX_MENDED_TEXT = 8 * SKILL_LIMITS.textBytes;

/** Text copied from a web page has no-break spaces in its indentation and after its keys. */
const PASTED_SPACES = /^[ \u00A0]*(?:-[ \u00A0]+)?(?:[\w-]+:[ \u00A0]*)?/gm;

/** YAML 1.2 with merge keys, exact integers and unquoted prose. Throws `TextError`. */
export function parseYamlDocument(source: string): Document {
  let text = source.includes('\u00A0')
    ? source.replace(PASTED_SPACES, (start) => start.replaceAll('\u00A0', ' '))
    : source;
  for (let parsed = 0; ; parsed += text.length) {
    try {
      const documents = loadAll(text, { schema: SCHEMA, maxDepth: JSON_LIMITS.depth });
      const [tree = null, ...others] = documents.filter((document) => document !== null);
      if (others.length > 0)
        throw new TextError('the file holds several YAML documents; remove the --- between them');
      return { ...expand(tree), lineOf: yamlLineFinder(text) };
    } catch (thrown) {
      if (!(thrown instanceof YAMLException)) throw thrown;
      const line =
        thrown.reason === UNQUOTED_TEMPLATE
          ? lineAt(text, text.search(/[-:,[] *\{\{/))
          : (thrown.mark?.line ?? 0) + 1;
      const mended = parsed < MAX_MENDED_TEXT ? quoteProse(text, line) : undefined;
      if (!mended) throw new TextError(`not valid YAML: ${thrown.reason}`, Math.min(line, lastLine(text)));
      text = mended;
    }
  }
}

/** A number that prints otherwise than it was typed. */
class Numeral {
  readonly text: string;
  readonly value: Json;

  constructor(text: string, approximate: number) {
    this.text = text;
    const isLong = !Number.isSafeInteger(approximate) && /^(?:[-+]?\d+|0x[\da-f]+|0o[0-7]+)$/i.test(text);
    // JSON has no .inf or .nan.
    this.value = !Number.isFinite(approximate) ? text : isLong ? BigInt(text) : approximate;
  }
}

function keepingSpelling(tag: ScalarTagDefinition<number>): ScalarTagDefinition {
  const resolve: ScalarTagDefinition['resolve'] = (text, ...rest) => {
    const value = tag.resolve(text, ...rest);
    if (value === NOT_RESOLVED) return value;
    return text.length < 16 && String(value) === text ? value : new Numeral(text, value);
  };
  return { ...tag, resolve };
}

/** YAML takes `{{x}}` for a mapping whose key is a mapping, and does not say where. */
const UNQUOTED_TEMPLATE = 'a value that starts with {{ needs quotes around it';

const keyText = (key: unknown): unknown => (key instanceof Numeral ? key.text : key);

const textKeyedMap: typeof mapTag = {
  ...mapTag,
  has: (map, key) => mapTag.has(map, keyText(key)),
  addPair: (map, key, value) => mapTag.addPair(map, keyText(key), value) && UNQUOTED_TEMPLATE,
};

const SCHEMA = CORE_SCHEMA.withTags(
  keepingSpelling(intCoreTag),
  keepingSpelling(floatCoreTag),
  textKeyedMap,
  mergeTag,
);

/** Copies what aliases share, within a budget, so that no later walk of the value can blow up or loop. */
function expand(tree: unknown): Pick<Document, 'value' | 'spellingOf'> {
  const spellings = new Map<string, string>();
  const path: (string | number)[] = [];
  let values = 0;
  let characters = 0;

  const copyAt = (key: string | number, node: unknown): Json => {
    path.push(key);
    const value = copy(node);
    path.pop();
    if (typeof key === 'string') characters += key.length;
    return value;
  };
  const copy = (node: unknown): Json => {
    if (typeof node === 'string') characters += node.length;
    if (++values > SKILL_LIMITS.yamlValues || characters > 2 * SKILL_LIMITS.textBytes)
      throw new TextError('the document is too large once its aliases are expanded');
    if (path.length > JSON_LIMITS.depth)
      throw new TextError('an alias refers to itself, or nests too deeply');
    if (node instanceof Numeral) {
      const key = path.join('\0');
      characters += key.length + node.text.length;
      spellings.set(key, node.text);
      return node.value;
    }
    if (Array.isArray(node)) return node.map((item, index) => copyAt(index, item));
    if (typeof node !== 'object' || node === null) return node as Json;
    return Object.fromEntries(Object.entries(node).map(([key, item]) => [key, copyAt(key, item)]));
  };
  return { value: copy(tree), spellingOf: (at) => spellings.get(at.join('\0')) };
}

function lastLine(text: string): number {
  return text.trimEnd().split('\n').length;
}

interface Place {
  line: number;
  members?: Map<string, Place>;
}

/** Finds lines in valid YAML. The text is parsed again at the first question, which most files never get. */
export function yamlLineFinder(text: string): (path: JsonPath) => number {
  let top: Place | undefined;
  return (path) => {
    let place = (top ??= mapPlaces(text));
    for (const key of path) {
      const member = place.members?.get(String(key));
      if (!member) break;
      place = member;
    }
    return place.line;
  };
}

function mapPlaces(text: string): Place {
  const events = parseEvents(text, { maxDepth: JSON_LIMITS.depth });
  let next = 1;
  let line = 1;
  let counted = 0;

  const readPlace = (): Place => {
    const event = events[next++];
    for (const start = startOf(event); counted < start; counted++) if (text[counted] === '\n') line++;
    if (event?.type !== EVENT_ID.MAPPING && event?.type !== EVENT_ID.SEQUENCE) return { line };
    const place = { line, members: new Map<string, Place>() };
    for (let first = events[next]; first && first.type !== EVENT_ID.POP; first = events[next]) {
      const item = readPlace();
      if (event.type === EVENT_ID.SEQUENCE) place.members.set(String(place.members.size), item);
      else {
        const key = first.type === EVENT_ID.SCALAR ? getScalarValue(text, first) : '';
        place.members.set(key, { ...readPlace(), line: item.line });
      }
    }
    next++;
    return place;
  };
  return readPlace();
}

function startOf(event: Event | undefined): number {
  if (event?.type === EVENT_ID.SCALAR) return event.valueStart;
  if (event?.type === EVENT_ID.ALIAS) return event.anchorStart;
  return event && 'start' in event ? event.start : 0;
}

const PROSE_KEYS =
  'description|name|title|summary|thought|instructions|question|x-extract|argument-hint|compatibility';
const BLOCK_ENTRY = new RegExp(`^( *(?:- +)?)((?:${PROSE_KEYS}): +)(\\S.*)$`);
const FLOW_ENTRY = new RegExp(`([{,] *(?:${PROSE_KEYS}): +)([^"'\\s,{}[\\]][^,{}[\\]]*)(?=[,}])`, 'g');
/** What YAML would read as a structure, a quotation or a block, unless words follow it. */
const STRUCTURE = /^(?!(?:"[^"]*"|'[^']*'|\[[^\]]*\]) +[^#\s])["'[{|>&!]/;
/** Such a line under a description is more likely a key that is indented wrongly than more prose. */
const KEY = /^\s*[a-z_]+:(?:\s|$)/;

/**
 * Puts quotes around the prose that YAML stumbled over at `faultLine`, as in `description: Use when: asked`.
 * Line numbers stay as they were. Undefined when the fault is of another kind.
 */
export function quoteProse(text: string, faultLine: number): string | undefined {
  const lines = text.split('\n');
  const fault = lines[faultLine - 1] ?? '';
  const inFlow = fault.replace(FLOW_ENTRY, (entry, key: string, prose: string) =>
    prose.includes(': ') ? `${key}'${escape(prose.trimEnd())}'` : entry,
  );
  if (inFlow !== fault) return lines.with(faultLine - 1, inFlow).join('\n');

  const start = lines.findLastIndex((line, index) => index < faultLine && BLOCK_ENTRY.test(line));
  const [, indent = '', key, first = ''] = BLOCK_ENTRY.exec(lines[start] ?? '') ?? [];
  if (!key || STRUCTURE.test(first)) return undefined;
  let end = start + 1;
  while (lines[end]?.startsWith(`${' '.repeat(indent.length)} `) && lines[end]?.trim()) end++;
  const rest = lines.slice(start + 1, end);
  if (faultLine > end || rest.some((line) => KEY.test(line))) return undefined;
  const quoted = `${indent}${key}'${escape([first, ...rest].join('\n').trimEnd())}'`;
  return lines.toSpliced(start, end - start, quoted).join('\n');
}

function escape(prose: string): string {
  return prose.replaceAll("'", "''");
}
