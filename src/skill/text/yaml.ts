// js-yaml reads a manifest in a third of the time that `yaml` takes, which decides how fast a large catalog starts.
import { CORE_SCHEMA, floatCoreTag, intCoreTag, loadAll, mapTag, mergeTag, NOT_RESOLVED } from 'js-yaml';
import { YAMLException, type ScalarTagDefinition } from 'js-yaml';
import { JSON_LIMITS, type Json } from '../../core/json.ts';
import { SKILL_LIMITS } from '../limits.ts';
import { lineAt, TextError, type Document } from './document.ts';
import { yamlLineFinder } from './lines.ts';
import { quoteProse } from './prose.ts';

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
