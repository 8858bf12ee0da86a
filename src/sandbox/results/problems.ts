import { isJsonObject, type Json } from '../../core/json.ts';

/** What a validator returned, as a list. People also return nothing, a verdict, or a verdict with reasons. */
export function problemsOf(returned: Json): Json[] {
  if (Array.isArray(returned))
    return typeof returned[0] === 'boolean' ? judged(returned[0], returned[1]) : returned;
  if (typeof returned === 'boolean') return judged(returned, null);
  if (isJsonObject(returned) && typeof returned.valid === 'boolean')
    return judged(returned.valid, returned.errors ?? returned.issues ?? returned.problems);
  return returned === null || returned === '' ? [] : [returned];
}

function judged(valid: boolean, reasons: Json | undefined): Json[] {
  if (valid) return [];
  const problems = problemsOf(reasons ?? null);
  return problems.length > 0 ? problems : ['The validator refused the output.'];
}
