import type { JsonObject } from '../core/json.ts';
import { objectOf } from '../schema/keywords.ts';
import type { EndpointFailure } from './endpoint.ts';

/** Reasoning models reject these. An answer without them is still what the skill asked for. */
const SAMPLING = [
  'temperature',
  'top_p',
  'top_k',
  'min_p',
  'presence_penalty',
  'frequency_penalty',
  'repetition_penalty',
];
const NUMBERS = [...SAMPLING, 'max_tokens', 'max_completion_tokens', 'seed', 'thinking_budget'];
const OTHERS = [
  'reasoning_effort',
  'reasoning',
  'thinking',
  'enable_thinking',
  'chat_template_kwargs',
  'verbosity',
  'service_tier',
  'stop',
];

const UNSUPPORTED =
  /unsupported|not support|unrecognized|not permitted|not allowed|deprecated|only the default/i;
const ABOUT_FORMAT = /response.?format|json|schema|structured|grammar|guided/i;

/**
 * The request fields that a skill's `config.json` sets. The file also holds the skill's own data and secrets, so only
 * known names and `extra_body` are sent. It cannot set the URL, since the key would be sent there.
 */
export function settingsOf(config: JsonObject): JsonObject {
  const settings = { ...objectOf(config.extra_body) };
  if (typeof config.model === 'string' && config.model) settings.model = config.model;
  for (const [name, value] of Object.entries(config)) {
    // `${VAR}` expands to text.
    const number = typeof value === 'string' && value.trim() ? Number(value) : value;
    if (NUMBERS.includes(name) && Number.isFinite(number)) settings[name] = number;
    if (OTHERS.includes(name) && value !== null && value !== '') settings[name] = value;
  }
  return settings;
}

/** Returns the settings changed as the endpoint's rejection asks, or `undefined` if it asks for no known change. */
export function adaptSettings(settings: JsonObject, { reason }: EndpointFailure): JsonObject | undefined {
  const isUnsupported = (name: string): boolean =>
    name in settings && reason.includes(name) && UNSUPPORTED.test(reason);
  const without = (name: string): JsonObject =>
    Object.fromEntries(Object.entries(settings).filter(([key]) => key !== name));
  const sampling = SAMPLING.find(isUnsupported);
  if (sampling) return without(sampling);
  if (isUnsupported('max_tokens'))
    return { max_completion_tokens: settings.max_tokens!, ...without('max_tokens') };
  if (isUnsupported('max_completion_tokens'))
    return { max_tokens: settings.max_completion_tokens!, ...without('max_completion_tokens') };
  // Qwen's open models think by default, but only in a streamed response.
  if (settings.stream || !/\b(?:stream|streaming)\b/i.test(reason)) return undefined;
  if (reason.includes('enable_thinking') && !('enable_thinking' in settings))
    return { ...settings, enable_thinking: false };
  return { ...settings, stream: true, stream_options: { include_usage: true } };
}

/** Whether the response format may be what the endpoint rejected: it says so, or it identifies no other cause. */
export function mayRejectFormat(settings: JsonObject, { reason, isCoded }: EndpointFailure): boolean {
  if (ABOUT_FORMAT.test(reason)) return true;
  return !isCoded && ![...Object.keys(settings), 'messages'].some((name) => reason.includes(name));
}
