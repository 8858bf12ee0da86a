import { interleave, timeRow, typical, type Row } from '../harness/rounds.ts';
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
