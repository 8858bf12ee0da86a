import type { FinishedJob } from '../../src/jobs/job.ts';
import { interleave, median, repeat, ROUNDS, timeRow, typical, type Row } from '../harness/rounds.ts';
import { splitSamples } from '../harness/samples.ts';
import type { Servers } from '../harness/servers.ts';
import { SCHEMAS, SPLIT, writeSkills } from '../harness/skills.ts';

export async function workflow(servers: Servers): Promise<Row[]> {
  const parts = Array.from({ length: 5 }, (_, at) => ({ ...SPLIT, id: `part${at}` }));
  const steps = parts.map(({ id }, at) => ({
    skill: id,
    inputs: {
      text: '{{request.text}}',
      tag: at === 0 ? '{{request.tag}}' : `{{steps.part${at - 1}.output.tag}}`,
    },
  }));
  const { url } = await servers.skillhost(
    writeSkills([...parts, { id: 'flow', manifest: { ...SCHEMAS['split.ts'], steps } }]),
  );
  const { flow } = await interleave({ flow: { url, samples: splitSamples('flow'), connections: 1 } });
  return [
    timeRow(
      'A flow of five trivial skills: the whole call, for each step',
      typical(flow, 'p50Ms') / parts.length,
      0.5,
    ),
  ];
}

const STORED_STEPS = 100;

/** One workflow, run alternately as a synchronous call and as a job. Only the job stores its steps. */
export async function storedSteps(servers: Servers): Promise<Row[]> {
  const steps = Array.from({ length: STORED_STEPS }, (_, at) => ({
    id: `step${at}`,
    skill: SPLIT.id,
    inputs: '{{request}}',
  }));
  const { url } = await servers.skillhost(writeSkills([SPLIT, { id: 'flow', manifest: { steps } }]));

  async function runMs(prefer: string): Promise<number> {
    const response = await fetch(`${url}/v1/skills/flow/invoke`, {
      method: 'POST',
      headers: { 'content-type': 'application/json', prefer },
      body: JSON.stringify({ input: { tag: 1, text: 'One sentence. And another.' } }),
    });
    const job = response.headers.get('location');
    const result = (await (job ? await fetch(`${url}${job}?wait=60`) : response).json()) as FinishedJob;
    if (!result.success || result.steps?.length !== STORED_STEPS)
      throw new Error(`Wrong result: ${JSON.stringify(result)}`);
    return result.execution_ms;
  }
  const costMs = async (): Promise<number> =>
    ((await runMs('respond-async')) - (await runMs(''))) / STORED_STEPS;

  await repeat(3, costMs);
  return [
    timeRow(
      "Storing a job's step, embedded: added to each step",
      median(await repeat(4 * ROUNDS, costMs)),
      2,
    ),
  ];
}
