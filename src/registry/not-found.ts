import { distance } from 'fastest-levenshtein';
import { Failure } from '../core/errors.ts';
import type { Skill } from '../skill/definition.ts';
import { MAX_SUGGESTIONS, SUGGEST_AMONG } from './limits.ts';
import { parseReference } from './reference.ts';

const MAX_EDITS = 2;
const QUOTED_LENGTH = 100;

/** Built only from what the caller may see, so a hidden skill answers just as one that does not exist. */
export function skillNotFound(ref: string, versions: readonly Skill[], visible: readonly Skill[]): Failure {
  return new Failure('SKILL_NOT_FOUND', explain(ref, versions, visible));
}

function explain(ref: string, versions: readonly Skill[], visible: readonly Skill[]): string {
  const { id, kind } = parseReference(ref);
  if (versions.length === 0) {
    const near = nearestIds(id, visible);
    return `There is no skill named ${quote(id)}.${near.length ? ` Did you mean ${near.join(', ')}?` : ''}`;
  }
  const wanted = quote(ref.slice(id.length + 1));
  const cause = {
    bare: `${id} has no released version; name one, as in ${id}@${versions[0]?.version}`,
    exact: `${id} has no version ${wanted}`,
    range: `No released version of ${id} matches ${wanted}`,
    malformed: `${wanted} is neither a version nor a range`,
  }[kind];
  const numbers = versions.slice(0, MAX_SUGGESTIONS).map(({ version }) => version);
  return `${cause}. Versions: ${numbers.join(', ')}${versions.length > numbers.length ? ', …' : ''}.`;
}

function nearestIds(id: string, visible: readonly Skill[]): string[] {
  if (visible.length > SUGGEST_AMONG) return [];
  const wanted = id.toLowerCase();
  const allowed = Math.min(MAX_EDITS, Math.floor(id.length / 3));
  return visible
    .filter((skill) => Math.abs(skill.id.length - id.length) <= allowed)
    .map((skill) => ({ id: skill.id, edits: distance(wanted, skill.id.toLowerCase()) }))
    .filter(({ edits }) => edits <= allowed)
    .sort((a, b) => a.edits - b.edits)
    .slice(0, MAX_SUGGESTIONS)
    .map((near) => near.id);
}

function quote(text: string): string {
  return JSON.stringify(text.slice(0, QUOTED_LENGTH));
}
