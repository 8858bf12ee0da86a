import { run as compute } from '../handlers/compute.ts';
import { run as split } from '../handlers/split.ts';

export interface Work {
  id: string;
  input: never;
}

/** What every peer runs, in its own process, a thread or a child. */
export default function handle({ id, input }: Work): unknown {
  return id === 'compute' ? compute(input) : split(input);
}
