import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { codeSkill } from '../support/files.ts';
import { startService } from '../support/service.ts';
import { actorCode, startProcessor } from './payments.ts';

const MAX_DEPTH = 3;
const SKILLS = 'skills: [actor, sequence, together, either, each]';

/** Each workflow passes parts of its input to `actor`, which can call a workflow in turn. */
const step = (id: string) => `id: ${id}, skill: actor, inputs: "{{request.${id}}}"`;
const fallback = 'fallback: {skill: actor, inputs: "{{request.b}}"}';
const WORKFLOWS = {
  'sequence/workflow.yaml': `steps: [{${step('a')}}, {${step('b')}}]`,
  'together/workflow.yaml': `steps: [{parallel: [{${step('a')}}, {${step('b')}}]}]`,
  'either/workflow.yaml': `steps: [{${step('a')}, ${fallback}}]`,
  'each/workflow.yaml':
    'steps: [{skill: actor, for_each: ["{{request.a}}", "{{request.b}}"], inputs: "{{item}}"}]',
};

/** These replies mean that the server took the money, whether or not the client learns of it. */
const CHARGED = ['200', '503', 'drop'];
const plan = fc.constantFrom('200', '200', '200', '402', '402,200', '503', 'drop');
const fail = fc.constantFrom('retryable', 'retryable', 'final', 'bug');

function handlerInput(depth: number): fc.Arbitrary<any> {
  const leaves = [fc.record({ post: plan }), fc.record({ post: plan }), fc.record({ fail })];
  if (depth === MAX_DEPTH) return fc.record({ actions: fc.array(fc.oneof(...leaves), { maxLength: 2 }) });
  const below = handlerInput(depth + 1);
  const mode = { swallow: fc.boolean(), detach: fc.constantFrom(false, false, false, true) };
  const handler = fc.record({ invoke: fc.constant('actor'), input: below, ...mode });
  const workflow = fc.record({
    invoke: fc.constantFrom('sequence', 'together', 'either', 'either', 'each'),
    input: fc.record({ a: below, b: below }),
    ...mode,
  });
  return fc.record({ actions: fc.array(fc.oneof(...leaves, handler, workflow, workflow), { maxLength: 3 }) });
}

test('in any tree of calls, no charge is made twice, and every failure reports the charges below it', async () => {
  const processor = await startProcessor();
  const manifest = `concurrency: 64\ntimeout: 50s\npermissions: {${SKILLS}, ${processor.grant}}`;
  const s = await startService({
    skills: {
      ...WORKFLOWS,
      ...codeSkill('actor', actorCode(processor.url), manifest),
    },
  });
  onTestFinished(async () => (await s.close(), processor.close()));

  let lastName = 0;
  const seen = { retries: 0, fallbacks: 0, reported: 0, clean: 0 };
  s.service.pipeline.observe(({ outcome }) => {
    if (outcome.attempts) seen.retries++;
    if (outcome.steps?.some((report) => report.fallback_for)) seen.fallbacks++;
  });

  /** Gives each payment in the tree a name of its own, and returns the names. */
  function namePayments(node: any): string[] {
    if (node.post) {
      const name = `p${++lastName}`;
      node.post = `/${name}/${node.post}`;
      return [name];
    }
    const below = Object.values<any>(node).filter((value) => typeof value === 'object');
    node.names = below.flatMap(namePayments);
    return node.names;
  }
  const chargesOf = (names: string[]) =>
    names.flatMap(processor.replies).filter((reply) => CHARGED.includes(reply)).length;
  function expectNoFallbackAfterCharge(node: any): void {
    if (node.invoke === 'either' && chargesOf(node.input.a.names) > 0)
      expect(chargesOf(node.input.b.names)).toBe(0);
    for (const value of Object.values(node))
      if (typeof value === 'object') expectNoFallbackAfterCharge(value);
  }

  async function check(sample: unknown): Promise<void> {
    const input = JSON.parse(JSON.stringify(sample));
    const names = namePayments(input);
    const { error } = await s.invoke('actor', input);
    const tree = JSON.stringify(input);
    for (const name of names) expect(chargesOf([name]), tree).toBeLessThanOrEqual(1);
    expectNoFallbackAfterCharge(input);
    if (!error) return;
    const reported = (...outcomes: string[]) =>
      (error.effects ?? []).filter(({ method, outcome }: any) => method && outcomes.includes(outcome)).length;
    const charges = chargesOf(names);
    expect(reported('succeeded', 'unknown'), tree).toBeGreaterThanOrEqual(charges);
    expect(reported('succeeded'), tree).toBeLessThanOrEqual(charges);
    expect(error.outcome_unknown === true, tree).toBe(reported('succeeded', 'unknown') > 0);
    if (charges > 0) expect(error.action, tree).toBe('tell_user');
    seen[charges > 0 ? 'reported' : 'clean']++;
  }

  // The trees run concurrently, so that their retry delays overlap.
  const samples = fc.sample(handlerInput(0), { seed: 14, numRuns: 300 }).values();
  await Promise.all(
    Array.from({ length: 30 }, async () => {
      for (const sample of samples) await check(sample);
    }),
  );
  for (const count of Object.values(seen)) expect(count, JSON.stringify(seen)).toBeGreaterThan(10);
});
