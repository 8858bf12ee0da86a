import type { JsonObject } from '../core/json.ts';
import type { ModelSettings } from './client.ts';

const NUMBERS = ['temperature', 'top_p', 'max_tokens', 'max_completion_tokens'] as const;

/** What a skill's `config.json` may choose. Never the address: the key would follow it there. */
export function settingsOf(config: JsonObject): ModelSettings {
  const settings: ModelSettings = {};
  if (typeof config.model === 'string' && config.model) settings.model = config.model;
  for (const name of NUMBERS) if (typeof config[name] === 'number') settings[name] = config[name];
  return settings;
}
