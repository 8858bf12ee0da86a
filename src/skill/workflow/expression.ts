import { endOfString, parseJson, stringifyJson } from '../../core/json.ts';
import type { Expression, Place, Reference } from './definition.ts';

/** Splits text into plain pieces and `{{…}}` expressions. Throws `SyntaxError`. */
export function parseText(text: string, place: Place): (string | Expression)[] {
  const parts: (string | Expression)[] = [];
  let from = 0;
  for (let open = text.indexOf('{{'); open !== -1; open = text.indexOf('{{', from)) {
    // In `{{{request.id}}}`, the outer braces are text.
    while (text[open + 2] === '{') open++;
    const { terms, end } = splitTerms(text, open + 2);
    parts.push(text.slice(from, open), parseExpression(terms, text.slice(open, end), place));
    from = end;
  }
  return [...parts, text.slice(from)].filter((part) => part !== '');
}

/** The terms between `??`, up to the closing braces. A default may hold braces and quotes of its own. */
function splitTerms(text: string, start: number): { terms: string[]; end: number } {
  const terms: string[] = [];
  let from = start;
  let depth = 0;
  for (let at = start; at < text.length; at++) {
    const char = text[at];
    if (char === '"') at = endOfString(text, at) - 1;
    else if (char === "'") at = Math.max(at, text.indexOf("'", at + 1));
    else if (char === '{') depth++;
    else if (char === '}' && depth > 0) depth--;
    else if (text.startsWith('??', at) || text.startsWith('}}', at)) {
      terms.push(text.slice(from, at).trim());
      from = ++at + 1;
      if (char === '}') return { terms, end: from };
    }
  }
  throw new SyntaxError(`${text.slice(start - 2, start + 40)} is never closed with }}`);
}

const LITERAL = /^(?:["'[{\d-]|(?:true|false|null)$)/;

function parseExpression(terms: string[], source: string, place: Place): Expression {
  const last = terms.at(-1) as string;
  const defaultJson = LITERAL.test(last) ? parseLiteral(last, source) : undefined;
  const paths = defaultJson === undefined ? terms : terms.slice(0, -1);
  return { source, references: paths.map((path) => parseReference(path, source)), defaultJson, place };
}

function parseLiteral(term: string, source: string): string {
  if (/^'[^']*'$/.test(term)) return stringifyJson(term.slice(1, -1));
  try {
    return stringifyJson(parseJson(term));
  } catch {
    throw new SyntaxError(`in ${source}, the default ${term} is not a JSON value`);
  }
}

const SEGMENT = /\.([\p{L}\p{M}\p{N}_$@-]+)|\[(\d+)\]|\["([^"]*)"\]|\['([^']*)'\]/guy;

function parseReference(term: string, source: string): Reference {
  const segments = [...`.${term}`.matchAll(SEGMENT)];
  if (segments.map(([whole]) => whole).join('') !== `.${term}`)
    throw new SyntaxError(`${source} is not a path such as {{request.items[0].sku ?? "default"}}`);
  const [root, ...path] = segments.map(([, name, index, double, single]) =>
    index === undefined ? (name ?? double ?? single ?? '') : Number(index),
  );
  if (root === 'request' || root === 'context' || root === 'item' || root === 'index') return { root, path };
  if (root !== 'steps')
    throw new SyntaxError(
      `in ${source}, "${root}" is not request, steps, item, index or context (a default text needs quotes)`,
    );
  const [step = 'ID', output, ...rest] = path;
  if (output !== 'output') throw new SyntaxError(`${source} must begin with steps.${step}.output`);
  return { root, step: String(step), path: rest };
}
