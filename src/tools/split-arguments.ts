import { argumentsAt, type Arguments } from '../core/arguments.ts';
import { isJsonObject, type Json } from '../core/json.ts';
import { partition } from '../skill/schema/providers/portable.ts';
import { readText } from '../skill/schema/read-text.ts';

export interface Split {
  taken: Arguments;
  rest: Arguments;
  /** One member, as arguments in their own right. */
  member(name: string): Arguments;
}

/** Parts the named members from the others. Each number keeps its spelling. Unreadable text has no parts. */
export function splitArguments(received: Arguments, names: readonly string[]): Split | undefined {
  const read = readArguments(received);
  if (!read || !isJsonObject(read.value)) return undefined;
  const { value, text } = read;
  const [taken, rest] = partition(value, (name) => names.includes(name));
  return {
    taken: { source: 'parsed', value: taken, text },
    rest: { source: 'parsed', value: rest, text },
    member: (name) => argumentsAt({ value, text: text(), repeatsKey: false }, [name]),
  };
}

export function readArguments(received: Arguments): { value: Json; text: () => string } | undefined {
  if (received.source !== 'text') return received.source === 'parsed' ? received : undefined;
  const reading = readText(received.text);
  if ('problem' in reading) return undefined;
  if (typeof reading.value === 'string') return readArguments({ source: 'text', text: reading.value });
  return { value: reading.value, text: () => reading.json };
}
