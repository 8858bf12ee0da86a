import { createRequire } from 'node:module';
import type * as Jsonc from 'jsonc-parser';
import type { JsonPath } from '../../core/arguments.ts';
import { messageOf } from '../../core/errors.ts';
import { JSON_LIMITS, parseJson, type Json } from '../../core/json.ts';
import { lineAt, TextError, type Document } from './document.ts';

const CAUSES: Record<string, string> = {
  InvalidSymbol: 'keys and text need straight double quotes',
  InvalidCommentToken: 'comments are not allowed',
  PropertyNameExpected: 'a key is missing, or the comma before this is one too many',
  ValueExpected: 'a value is missing, or the comma before this is one too many',
  InvalidEscapeCharacter: 'a backslash must be written twice',
};

/** Throws `TextError`. */
export function parseJsonDocument(text: string): Document {
  let value: Json;
  try {
    value = parseJson(text);
  } catch (thrown) {
    throw locateFault(text, thrown);
  }
  let tree: Jsonc.Node | undefined;
  const find = (path: JsonPath): Jsonc.Node | undefined => {
    tree ??= jsonc().parseTree(text);
    return tree && jsonc().findNodeAtLocation(tree, [...path]);
  };
  const lineOf = (path: JsonPath): number => {
    const node = find(path);
    return node || path.length === 0 ? lineAt(text, node?.offset ?? 0) : lineOf(path.slice(0, -1));
  };
  const spellingOf = (path: JsonPath): string | undefined => {
    const node = find(path);
    return node && text.slice(node.offset, node.offset + node.length);
  };
  return { value, lineOf, spellingOf };
}

/** `JSON.parse` does not always say where it stopped. */
function locateFault(text: string, thrown: unknown): TextError {
  if (!text.trim()) return new TextError('the file is empty');
  let fault: TextError | undefined;
  let depth = 0;
  const enter = (): void => {
    if (++depth > JSON_LIMITS.depth) throw thrown;
  };
  const leave = (): void => void depth--;
  const onError: Jsonc.JSONVisitor['onError'] = (code, _offset, _length, line) => {
    const name = jsonc().printParseErrorCode(code);
    const cause = CAUSES[name] ?? name.replace(/\B[A-Z]/g, ' $&').toLowerCase();
    fault ??= new TextError(`not valid JSON: ${cause}`, line + 1);
    throw fault;
  };
  const visitor = {
    onError,
    onObjectBegin: enter,
    onArrayBegin: enter,
    onObjectEnd: leave,
    onArrayEnd: leave,
  };
  try {
    jsonc().visit(text, visitor, { disallowComments: true });
  } catch {
    // Throwing is the only way to end the visit early.
  }
  return fault ?? new TextError(`not valid JSON: ${messageOf(thrown)}`);
}

/** Loaded only for a file that has a problem. */
function jsonc(): typeof Jsonc {
  return createRequire(import.meta.url)('jsonc-parser') as typeof Jsonc;
}
