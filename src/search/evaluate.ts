import { Failure } from '../core/errors.ts';
import { isJsonObject, tryParseJson } from '../core/json.ts';

export interface LabelledRequest {
  query: string;
  /** The skills that are right for it. Empty if none is. */
  expect: string[];
}

/** `routed` is the confident match, or null. */
export type RoutedRequest = LabelledRequest & { routed: string | null };

export interface Evaluation {
  /** The share of requests that got a right skill, or rightly got none. */
  accuracy: number;
  skills: SkillScore[];
  requests: RoutedRequest[];
}

export interface SkillScore {
  /** `NO_SKILL` stands for requests that no skill should get, or that none got. */
  skill: string;
  expected: number;
  /** Null if there is nothing to divide by. */
  precision: number | null;
  recall: number | null;
  /** Where its requests went instead, and how many. */
  confusions: Record<string, number>;
}

/** Not a valid skill id. */
export const NO_SKILL = '(none)';

/** Reads one JSON object from each line: `{query, expect}`, where `expect` is an id, a list of ids or null. */
export function parseRequests(text: string, file: string): LabelledRequest[] {
  const requests = text.split(/\r\n?|\n/).flatMap((line, index) => {
    if (!line.trim()) return [];
    const row = tryParseJson(line.trim());
    const { query, expect } = isJsonObject(row) ? row : { query: undefined, expect: undefined };
    const ids = [expect === null || expect === '' ? [] : expect].flat();
    if (typeof query === 'string' && ids.every((id) => typeof id === 'string')) return { query, expect: ids };
    throw new Failure(
      'INVALID_PARAMS',
      `${file}:${index + 1}: expected one JSON object a line, such as {"query": "…", "expect": ["skill_id"]}.`,
    );
  });
  if (requests.length === 0) throw new Failure('INVALID_PARAMS', `${file} has no requests.`);
  return requests;
}

export function evaluate(requests: RoutedRequest[]): Evaluation {
  const pairs = requests.map((request) => {
    const got = request.routed ?? NO_SKILL;
    return { got, wanted: isRight(request) ? got : (request.expect[0] ?? NO_SKILL) };
  });
  const skills = [...new Set(pairs.flatMap(({ got, wanted }) => [got, wanted]))].sort().map((skill) => {
    const own = pairs.filter(({ wanted }) => wanted === skill);
    const confusions = new Map<string, number>();
    for (const { got } of own) if (got !== skill) confusions.set(got, (confusions.get(got) ?? 0) + 1);
    const right = own.filter(({ got }) => got === skill).length;
    return {
      skill,
      expected: own.length,
      precision: share(right, pairs.filter(({ got }) => got === skill).length),
      recall: share(right, own.length),
      confusions: Object.fromEntries([...confusions].sort(([, a], [, b]) => b - a)),
    };
  });
  return { accuracy: requests.filter(isRight).length / requests.length, skills, requests };
}

export function isRight({ expect, routed }: RoutedRequest): boolean {
  return routed === null ? expect.length === 0 : expect.includes(routed);
}

function share(part: number, whole: number): number | null {
  return whole === 0 ? null : part / whole;
}
