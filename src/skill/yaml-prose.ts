/** People write sentences in YAML without quotes. This keeps YAML's punctuation from rejecting or cutting them. */
import { isMap, isScalar, isSeq, type Pair, type Scalar } from 'yaml';
import { headOf } from '../schema/values.ts';

const PROSE_KEYS =
  'description|name|title|summary|thought|instructions|question|x-extract|argument-hint|compatibility|example_requests';
const PROSE_KEY = new RegExp(`^(?:${PROSE_KEYS})$`);

/** Text that YAML reads as a comment or a key, and that its author may have meant as part of a value. */
export interface DroppedText {
  offset: number;
  message: string;
}

/**
 * Restores the end of each sentence that a `#` or a comma cut short. Where the author's intent is unclear, or the value
 * is data, YAML's meaning stays, and the place is returned.
 */
export function restoreProse(root: unknown, text: string): DroppedText[] {
  const dropped: DroppedText[] = [];
  const warn = (offset: number, rest: string, role: string, otherwise: string): void => {
    const message = `"${headOf(rest.trim(), 60)}" is read as ${role}; put quotes around the value if it is part of it, or else ${otherwise}`;
    dropped.push({ offset, message });
  };

  const checkHash = (node: Scalar, key: string): void => {
    const end = node.range?.[1] ?? 0;
    COMMENT.lastIndex = end;
    const [rest, gap = '', comment = ''] = COMMENT.exec(text) ?? [];
    if (!rest) return;
    const value = node.source ?? '';
    const isProse = PROSE_KEY.test(key);
    // A comment has a space after its `#`. `#releases` and `#12` are words.
    const isWord = /^#+[^\s#]/.test(comment);
    const isAdjacent = gap.length <= 1;
    // A name of one word is the skill's id, which must not change.
    if (isProse && isWord && isAdjacent && (key !== 'name' || /\s/.test(value)))
      node.value = (value + rest).trim();
    else if (
      isProse
        ? isWord || (isAdjacent && /\s.*[^.!?。]$/.test(value))
        : isWord && isAdjacent && !isNumberOrFlag(node)
    )
      warn(end, comment, 'a comment', 'write two spaces before the # and one after it');
  };

  /** In `{description: A city, such as Paris}`, YAML reads `such as Paris` as a key with no value. */
  const joinClauses = (pairs: Pair[]): Pair[] => {
    let open: { key: string; node: Scalar } | undefined;
    return pairs.filter(({ key, value }) => {
      if (value !== null || !isScalar(key))
        open = isPlain(value) ? { key: keyOf(key), node: value } : undefined;
      else if (open && PROSE_KEY.test(open.key)) {
        open.node.value = text.slice(open.node.range?.[0], key.range?.[1]).replace(/\s*\n\s*/g, ' ');
        return false;
      } else if (open) warn(key.range?.[0] ?? 0, key.source ?? '', 'a key', 'give it a value');
      return true;
    });
  };

  const checkAnchor = ({ anchor, range }: Scalar, key: string): void => {
    if (anchor && PROSE_KEY.test(key) && !text.includes(`*${anchor}`))
      warn(range?.[0] ?? 0, `&${anchor}`, 'an anchor', 'remove it');
  };

  const walk = (node: unknown, key: string): void => {
    if (isPlain(node)) checkAnchor(node, key);
    if (isPlain(node)) checkHash(node, key);
    else if (isSeq(node)) for (const item of node.items) walk(item, key);
    else if (isMap(node)) {
      if (node.flow) node.items = joinClauses(node.items);
      for (const pair of node.items) walk(pair.value, keyOf(pair.key));
    }
  };
  if (/[#{&]/.test(text)) walk(root, '');
  return dropped;
}

/** A comment after a value: on its line, or alone on the next line and with no space after the `#`. */
const COMMENT = /([ \t]*|[ \t]*\n[ \t]+(?=#[^\s#]))(#.*)/y;

function isPlain(node: unknown): node is Scalar {
  return isScalar(node) && node.type === 'PLAIN';
}

function isNumberOrFlag({ value }: Scalar): boolean {
  return typeof value === 'number' || typeof value === 'boolean';
}

function keyOf(node: unknown): string {
  return (isScalar(node) && node.source) || '';
}

const BLOCK_ENTRY = new RegExp(`^( *(?:- +)?)((?:${PROSE_KEYS}): +)(\\S.*)$`);
const FLOW_ENTRY = new RegExp(`([{,] *(?:${PROSE_KEYS}): +)([^"'\\s,{}[\\]][^,{}[\\]]*)(?=[,}])`, 'g');
/** A value that starts as a collection, a quoted string or a block scalar, unless more words follow it. */
const STRUCTURE = /^(?!(?:"[^"]*"|'[^']*'|\[[^\]]*\]) +[^#\s])["'[{|>&!]/;
/** Below a description, a line like this is more likely a wrongly indented key than more prose. */
const KEY = /^\s*[a-z_]+:(?:\s|$)/;

/**
 * Quotes the prose that caused a syntax error on `errorLine`, as in `description: Use when: asked`.
 * Line numbers do not change. Returns undefined if the error has another cause.
 */
export function quoteProse(text: string, errorLine: number): string | undefined {
  const lines = text.split('\n');
  const failing = lines[errorLine - 1] ?? '';
  const inFlow = failing.replace(FLOW_ENTRY, (entry, key: string, prose: string) =>
    prose.includes(': ') ? key + singleQuoted(prose) : entry,
  );
  if (inFlow !== failing) return lines.with(errorLine - 1, inFlow).join('\n');

  const start = lines.findLastIndex((line, index) => index < errorLine && BLOCK_ENTRY.test(line));
  const [, indent = '', key, first = ''] = BLOCK_ENTRY.exec(lines[start] ?? '') ?? [];
  if (!key || STRUCTURE.test(first)) return undefined;
  let end = start + 1;
  while (lines[end]?.startsWith(`${' '.repeat(indent.length)} `) && lines[end]?.trim()) end++;
  const rest = lines.slice(start + 1, end);
  if (errorLine > end || rest.some((line) => KEY.test(line))) return undefined;
  const quoted = indent + key + singleQuoted([first, ...rest].join('\n'));
  return lines.toSpliced(start, end - start, quoted).join('\n');
}

function singleQuoted(prose: string): string {
  return `'${prose.trimEnd().replaceAll("'", "''")}'`;
}
