import { createRequire } from 'node:module';

export interface Pattern {
  test(text: string): boolean;
  /** It has a lookahead or a backreference, which no linear engine can match. */
  backtracks: boolean;
  /** ajv tells patterns apart by this. */
  toString(): string;
}

export function compilePattern(source: string): Pattern {
  const linear = linearPattern(source);
  const engine = linear ?? nativePattern(source);
  if (!engine) throw new SyntaxError(`${source} is not a regular expression`);
  return { test: (text) => engine.test(text), backtracks: !linear, toString: () => source };
}

export function isPattern(source: string): boolean {
  return (nativePattern(source) ?? linearPattern(source)) !== undefined;
}

const require = createRequire(import.meta.url);

function linearPattern(source: string): Pick<RegExp, 'test'> | undefined {
  // Loaded here, since most schemas have no pattern.
  const { RE2JS } = require('re2js') as typeof import('re2js');
  try {
    return RE2JS.compile(RE2JS.translateRegExp(nativePattern(source) ?? source));
  } catch {
    return undefined;
  }
}

function nativePattern(source: string): RegExp | undefined {
  for (const flags of ['u', '']) {
    try {
      return new RegExp(source, flags);
    } catch {
      // People write `\-` and `\_`, which the Unicode syntax forbids.
    }
  }
  return undefined;
}
