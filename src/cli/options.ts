import { Option, type Command } from 'commander';
import { flagOf, SETTINGS, variableOf, type Settings } from '../app/settings.ts';

/** Adds the flag of each named setting. `readSettings` parses them, with their variables and defaults. */
export function withSettings(command: Command, names: readonly (keyof Settings)[]): Command {
  for (const name of names) {
    const { value, help, default: fallback } = SETTINGS[name];
    const notes = [variableOf(name), ...(fallback ? [`default ${fallback}`] : [])].join('; ');
    const option = new Option(`${flagOf(name)} ${value}`, `${help} (${notes})`);
    command.addOption(
      name === 'skills' ? option.argParser((dir, earlier: string[] = []) => [...earlier, dir]) : option,
    );
  }
  return command;
}
