import type { CatalogView } from '../catalog/view.ts';
import type { Call } from '../core/call.ts';
import type { JsonObject } from '../core/json.ts';
import type { Outcome } from '../core/outcome.ts';
import type { Pipeline } from '../invoke/pipeline.ts';
import type { Job } from '../jobs/job.ts';
import type { JobService } from '../jobs/service.ts';
import type { ModelClient } from '../llm/client.ts';
import { MODEL_LIMITS } from '../llm/endpoint.ts';
import { extract, type Extraction } from '../llm/extract.ts';
import { isChinese, parametersOf } from '../llm/extract-rules.ts';
import type { Router } from '../search/router.ts';
import type { Match } from '../search/skill-index.ts';
import type { Skill } from '../skill/skill.ts';

export interface Dispatch {
  outcome: 'ran' | 'ask' | 'confirm' | 'none';
  skill?: string;
  input?: JsonObject;
  result?: Outcome | Job;
  question?: string;
  matches: Match[];
}

interface DispatchServices {
  router: Router;
  model: ModelClient;
  pipeline: Pipeline;
  jobs: JobService;
}

interface DispatchRequest {
  text: string;
  view: CatalogView;
  /** Each extraction and each attempt has a call of its own. */
  newCall(this: void): Call;
}

interface Candidate extends Extraction {
  skill: Skill;
}

/** Routes a request, extracts the arguments and runs the skill. One with effects or approvals is only proposed. */
export async function dispatch(services: DispatchServices, request: DispatchRequest): Promise<Dispatch> {
  const { text, view, newCall } = request;
  const { matches, candidates: ids, doubtful, tied } = await services.router.choose(view, text);
  const candidateAt = (index: number): Promise<Candidate> => extractFor(services.model, request, ids[index]!);

  const equals = await Promise.all(ids.slice(0, tied).map((_id, index) => candidateAt(index)));
  // Of skills that match equally, the arguments in the text may still single one out.
  const best = Math.max(...equals.map(evidence));
  const leaders = equals.filter((candidate) => evidence(candidate) === best);
  if (leaders.length > 1) return { outcome: 'ask', question: whichSkill(leaders, text), matches };

  let first: Dispatch | undefined;
  let wantsChange = false;
  const ordered = [...leaders, ...equals.filter((candidate) => candidate !== leaders[0])];
  for (let index = 0; index < ids.length; index++) {
    const candidate = ordered[index] ?? (await candidateAt(index));
    const { skill, input, question } = candidate;
    const proposal = { skill: skill.id, input, matches };
    const needsConsent = view.hasEffects(skill) || view.mayNeedApproval(skill);
    // Looking an order up is no substitute for refunding it.
    if (wantsChange && !needsConsent) continue;
    if (question) {
      wantsChange ||= needsConsent && !first;
      first ??= { outcome: 'ask', ...proposal, question };
      continue;
    }
    // A better match lacks an argument. Only a skill whose own arguments are in the text may take its place.
    if (first?.outcome === 'ask' && evidence(candidate) < 2) continue;
    if (needsConsent) return first?.outcome === 'ran' ? first : { outcome: 'confirm', ...proposal };
    if (doubtful.includes(skill.id)) {
      first ??= { outcome: 'ask', ...proposal, question: whichSkill([candidate], text) };
      continue;
    }
    const result = await services.pipeline.submit(
      { call: newCall(), target: skill, catalog: view, arguments: { source: 'program', value: input } },
      services.jobs,
    );
    if (!('error' in result)) return { outcome: 'ran', ...proposal, result };
    first ??= { outcome: 'ran', ...proposal, result };
    if (result.error?.code === 'CANCELLED') break;
  }
  return first ?? { outcome: 'none', matches };
}

async function extractFor(
  model: ModelClient,
  { text, view, newCall }: DispatchRequest,
  id: string,
): Promise<Candidate> {
  const call = newCall();
  const skill = view.resolve(id, call.sessionId);
  call.setTimeout(MODEL_LIMITS.timeoutMs);
  call.start();
  return { skill, ...(await extract(model, skill, text, call).finally(() => call.finish())) };
}

/** 0: an argument is missing. 1: the skill requires none. 2: the text has all that it requires. */
function evidence({ skill, question }: Candidate): number {
  if (question) return 0;
  return parametersOf(skill.inputSchema).some(({ required }) => required) ? 2 : 1;
}

function whichSkill(candidates: Candidate[], text: string): string {
  const choices = candidates.map(({ skill }) => `${skill.name} (${skill.summary.replace(/[.。]$/, '')})`);
  return isChinese(text)
    ? `请问您指的是 ${choices.join(' 还是 ')}？`
    : `Do you mean ${new Intl.ListFormat('en', { type: 'disjunction' }).format(choices)}?`;
}
