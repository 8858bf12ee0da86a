import { isJsonObject, type Json } from '../../core/json.ts';
import { optionalText } from './untrusted.ts';

/** What a validator returned, as a list. People also return nothing, a verdict, or a verdict with reasons. */
export function problemsOf(returned: Json): Json[] {
  if (Array.isArray(returned))
    return typeof returned[0] === 'boolean' ? judged(returned[0], returned[1]) : returned.map(worded);
  if (typeof returned === 'boolean') return judged(returned, null);
  if (isJsonObject(returned) && typeof returned.valid === 'boolean')
    return judged(returned.valid, returned.errors ?? returned.issues ?? returned.problems);
  return returned === null || returned === '' ? [] : [worded(returned)];
}

/** `{path, message}`, as schema libraries report a problem. */
function worded(problem: Json): Json {
  if (!isJsonObject(problem) || typeof problem.message !== 'string') return problem;
  const place = [problem.path ?? problem.field ?? []]
    .flat()
    .flatMap((key) => optionalText(key) ?? [])
    .join('.');
  return place ? `${place}: ${problem.message}` : problem.message;
}

function judged(valid: boolean, reasons: Json | undefined): Json[] {
  if (valid) return [];
  const problems = problemsOf(reasons ?? null);
  return problems.length > 0 ? problems : ['The validator refused the output.'];
}
