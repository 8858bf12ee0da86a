import Range from 'semver/classes/range.js';
import valid from 'semver/functions/valid.js';
import { idOf } from '../core/ref.ts';
import { MAX_REFERENCE_LENGTH } from './limits.ts';

export type Reference = { id: string } & (
  | { kind: 'bare' }
  | { kind: 'exact'; version: string }
  | { kind: 'range'; range: Range }
  | { kind: 'malformed' }
);

/** Reads `id`, `id@1.2.0` or `id@RANGE`. As in npm, `id@latest` is the bare id. */
export function parseReference(ref: string): Reference {
  if (!ref.includes('@')) return { id: ref, kind: 'bare' };
  const id = idOf(ref);
  if (ref.length > MAX_REFERENCE_LENGTH) return { id, kind: 'malformed' };
  const wanted = ref.slice(id.length + 1).trim();
  if (wanted === '' || wanted === 'latest') return { id, kind: 'bare' };
  const version = valid(wanted);
  if (version) return { id, kind: 'exact', version };
  try {
    return { id, kind: 'range', range: new Range(wanted) };
  } catch {
    return { id, kind: 'malformed' };
  }
}

export function accepts(reference: Reference, version: string): boolean {
  if (reference.kind === 'exact') return version === reference.version;
  return reference.kind === 'range' ? reference.range.test(version) : reference.kind === 'bare';
}
