import { join, relative } from 'node:path';
import { stringify } from 'yaml';
import { packageRoot } from '../core/files.ts';

const TYPESCRIPT = `import type { Context } from 'skillhost';

interface Input {
  text: string;
}

export function run({ text }: Input, ctx: Context): { words: number } {
  ctx.log.debug('counting', text.length, 'characters');
  return { words: text.split(/\\s+/).filter(Boolean).length };
}
`;

const JAVASCRIPT = `/**
 * @param {{ text: string }} input
 * @param {import('skillhost').Context} ctx
 */
export function run({ text }, ctx) {
  ctx.log.debug('counting', text.length, 'characters');
  return { words: text.split(/\\s+/).filter(Boolean).length };
}
`;

const PYTHON = `from skillhost import Context


def run(text: str, ctx: Context) -> dict[str, int]:
    ctx.log.debug(f"counting {len(text)} characters")
    return {"words": len(text.split())}
`;

const PROMPT = `Count the words in \`text\`. A word is any run of characters between white space.
`;

const TEMPLATES = {
  ts: { label: 'TypeScript', files: { 'exec.ts': TYPESCRIPT } },
  js: { label: 'JavaScript', files: { 'exec.js': JAVASCRIPT } },
  python: { label: 'Python', files: { 'exec.py': PYTHON } },
  prompt: { label: 'prompt', files: { 'prompt.md': PROMPT } },
  workflow: { label: 'workflow', files: {} },
};

export type StarterLanguage = keyof typeof TEMPLATES;

const SCHEMAS = {
  input_schema: {
    type: 'object',
    properties: { text: { type: 'string', description: 'The text whose words are counted.' } },
    required: ['text'],
  },
  output_schema: {
    type: 'object',
    properties: { words: { type: 'integer', description: 'How many words it has.' } },
    required: ['words'],
  },
};

const EXAMPLE = { input: { text: 'one two three' }, output: { words: 3 } };

/** Returns the files of a new skill, by path. Every starter counts the words in a text. */
export function starterFiles(
  id: string,
  language: StarterLanguage,
  folder: string,
  isStep = false,
): Record<string, string> {
  const { label, files } = TEMPLATES[language];
  const phrase = id.replace(/[-_]+/g, ' ').trim() || id;
  const name = phrase.charAt(0).toUpperCase() + phrase.slice(1);
  // A workflow needs a skill to call, so it includes one internal sub-skill.
  const stepId = `${id.slice(0, 58)}_count`;
  const manifest = {
    id,
    name,
    version: '0.1.0',
    description: `${name} (${label}). Not for real work yet, since this starter only counts the words in a text.`,
    ...(isStep ? { internal: true } : { routing_keywords: [phrase] }),
    ...SCHEMAS,
    examples: [EXAMPLE],
    ...(language === 'workflow' && {
      steps: [{ id: 'count', skill: stepId, inputs: { text: '{{request.text}}' } }],
      output: { words: '{{steps.count.output.words}}' },
    }),
  };
  const step = language === 'workflow' ? starterFiles(stepId, 'js', join(folder, 'count'), true) : {};
  // Write manifests last, so that a running service never sees a skill without its code.
  return {
    ...files,
    'tests/cases.json': `${JSON.stringify(casesFor(language), null, 2)}\n`,
    ...Object.fromEntries(Object.entries(step).map(([path, text]) => [`count/${path}`, text])),
    'skill.yaml': `${manifestHeader(folder)}${stringify(manifest, { lineWidth: 110 })}`,
  };
}

function manifestHeader(folder: string): string {
  return `# yaml-language-server: $schema=${relative(folder, join(packageRoot, 'schemas/skill.schema.json'))}
# A model picks the skill by its description: say what it does, when to use it and when not to.
`;
}

function casesFor(language: StarterLanguage): object[] {
  const successCases = [
    { name: 'three words', ...EXAMPLE },
    { name: 'an empty text', input: { text: '' }, output: { words: 0 } },
  ];
  // Stub the model's response so that the cases run without a configured model.
  const stubbed = successCases.map((each) => ({ ...each, stubs: { model: JSON.stringify(each.output) } }));
  return [
    ...(language === 'prompt' ? stubbed : successCases),
    { name: 'no text', input: {}, error: 'INVALID_PARAMS' },
  ];
}
