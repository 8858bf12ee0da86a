import { tryJson } from '../core/json-values.ts';
import type { Json } from '../core/json.ts';

/** The answer without the reasoning that some models put before it. */
export function withoutReasoning(text: string): string {
  const end = text.trimStart().startsWith('<think>') ? text.indexOf('</think>') : -1;
  return (end === -1 ? text : text.slice(end + '</think>'.length)).trim();
}

/** The JSON in a model's answer: bare, in a code fence or amid prose. Broken JSON is never completed. */
export function jsonIn(answer: string): Json | undefined {
  const text = withoutReasoning(answer);
  const fenced = between(text, text.indexOf('```'), text.lastIndexOf('```')).replace(/^```[a-z]*/i, '');
  const start = text.search(/[[{]/);
  const bracketed = between(text, start, text.lastIndexOf(text[start] === '{' ? '}' : ']') + 1);
  return [text, fenced, bracketed].map(tryJson).find((value) => value !== undefined);
}

function between(text: string, start: number, end: number): string {
  return start === -1 ? '' : text.slice(start, end);
}
