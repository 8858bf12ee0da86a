export const TYPESCRIPT = `import type { Context } from 'skillhost';

interface Input {
  text: string;
}

export function run({ text }: Input, ctx: Context): { words: number } {
  ctx.log.debug('counting', text.length, 'characters');
  return { words: text.split(/\\s+/).filter(Boolean).length };
}
`;

export const JAVASCRIPT = `/**
 * @param {{ text: string }} input
 * @param {import('skillhost').Context} ctx
 */
export function run({ text }, ctx) {
  ctx.log.debug('counting', text.length, 'characters');
  return { words: text.split(/\\s+/).filter(Boolean).length };
}
`;

export const PYTHON = `from skillhost import Context


def run(text: str, ctx: Context) -> dict[str, int]:
    ctx.log.debug(f"counting {len(text)} characters")
    return {"words": len(text.split())}
`;

export const PROMPT = `Count the words in \`text\`. A word is any run of characters between white space.
`;
