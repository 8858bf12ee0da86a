import type { JsonObject } from '../core/json.ts';
import { oncePerSchema } from '../skill/schema/once.ts';
import {
  ANTHROPIC_PARAMETER,
  portableSchema,
  withoutParameters,
} from '../skill/schema/providers/portable.ts';
import { strictSchema, type Strict, type StrictProvider } from '../skill/schema/providers/strict.ts';
import { ANTHROPIC_STRICT } from './limits.ts';
import type { Tool } from './tool.ts';

export const FORMATS = ['openai', 'openai-responses', 'anthropic', 'gemini'] as const;
export type Format = (typeof FORMATS)[number];

/** Past this many, the meta-tools are offered instead. Anthropic sets no number; this one spares the context. */
export const MOST_TOOLS: Record<Format, number> = {
  openai: 128,
  'openai-responses': 128,
  anthropic: 512,
  gemini: 128,
};

type Parameters = JsonObject & { type: 'object' };

interface Declaration {
  name: string;
  description: string;
  parameters: Parameters;
  strict: boolean;
}

export interface ProviderTool {
  openai: { type: 'function'; function: Omit<Declaration, 'strict'> & { strict?: boolean } };
  'openai-responses': Declaration & { type: 'function' };
  anthropic: { name: string; description: string; input_schema: Parameters; strict?: boolean };
  gemini: { functionDeclarations: { name: string; description: string; parametersJsonSchema: Parameters }[] };
}

/** The `tools` of a request to a provider. A tool whose schema cannot be strict is offered as it is. */
export function toolsFor<F extends Format>(
  format: F,
  tools: readonly Tool[],
  { strict }: { strict: boolean },
): ProviderTool[F][] {
  return WRITERS[format](tools, strict);
}

/** Gemini wants a name to begin with a letter or an underscore. */
function geminiName(id: string): string {
  return /^_*[\d-]/.test(id) ? `_${id}` : id;
}

export function idOfGeminiName(name: string): string {
  return /^_+[\d-]/.test(name) ? name.slice(1) : name;
}

const WRITERS: { [F in Format]: (tools: readonly Tool[], strict: boolean) => ProviderTool[F][] } = {
  openai: (tools, wanted) =>
    tools.map((tool) => {
      const { strict, ...declaration } = forOpenAi(tool, wanted);
      return { type: 'function', function: { ...declaration, ...(wanted && { strict }) } };
    }),
  'openai-responses': (tools, wanted) =>
    tools.map((tool) => ({ type: 'function', ...forOpenAi(tool, wanted) })),
  anthropic: forAnthropic,
  gemini: (tools) => {
    const functionDeclarations = tools.map(({ name, description, inputSchema }) => ({
      name: geminiName(name),
      description,
      parametersJsonSchema: portable(inputSchema),
    }));
    return tools.length > 0 ? [{ functionDeclarations }] : [];
  },
};

function forOpenAi(tool: Tool, wanted: boolean): Declaration {
  const { name, description, inputSchema } = tool;
  const strict = wanted ? strictOf(tool, 'openai') : undefined;
  return {
    name,
    description,
    parameters: (strict?.schema as Parameters) ?? portable(inputSchema),
    strict: !!strict,
  };
}

function forAnthropic(tools: readonly Tool[], wanted: boolean): ProviderTool['anthropic'][] {
  const left: Record<keyof typeof ANTHROPIC_STRICT, number> = { ...ANTHROPIC_STRICT };
  return tools.map((tool) => {
    const { name, description } = tool;
    const whole = portable(tool.inputSchema);
    const plain = withoutParameters(whole, ANTHROPIC_PARAMETER) as Parameters;
    const strict = wanted && left.tools > 0 && plain === whole ? strictOf(tool, 'anthropic') : undefined;
    if (!strict || strict.optional > left.optional || strict.unions > left.unions)
      return { name, description, input_schema: plain };
    left.tools--;
    left.optional -= strict.optional;
    left.unions -= strict.unions;
    return { name, description, input_schema: strict.schema as Parameters, strict: true };
  });
}

function strictOf(tool: Tool, provider: StrictProvider): Exclude<Strict, { reason: string }> | undefined {
  const strict = STRICT[provider](portable(tool.strictSchema ?? tool.inputSchema));
  return 'schema' in strict ? strict : undefined;
}

const portable = oncePerSchema((schema) => portableSchema(schema) as Parameters);

const STRICT = {
  openai: oncePerSchema((schema) => strictSchema(schema, 'openai')),
  anthropic: oncePerSchema((schema) => strictSchema(schema, 'anthropic')),
};
