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
