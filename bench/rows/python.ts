import { execFile } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Runtimes } from '../../src/sandbox/dependencies/runtimes.ts';
import { timeCall } from '../harness/load.ts';
import { interleave, median, rateRow, type Row } from '../harness/rounds.ts';
import { type Sample, splitSamples } from '../harness/samples.ts';
import { scratchPath } from '../harness/scratch.ts';
import type { Servers } from '../harness/servers.ts';
import { writeSkills } from '../harness/skills.ts';

const run = promisify(execFile);

/** Debian's pandas is installed for this one. */
const PYTHON_WITH_PANDAS = process.env.BENCH_PANDAS_PYTHON ?? '/usr/bin/python3';

const SCRIPT = `import argparse, json, pathlib, re
parser = argparse.ArgumentParser()
parser.add_argument("text")
print(len(re.findall(r"\\w+", parser.parse_args().text)) * 1001)
`;
const PANDAS_SCRIPT = `import sys
import pandas as pd
print(pd.DataFrame({"word": sys.argv[1].split()})["word"].count() * 1001)
`;

export async function pythonScripts(servers: Servers): Promise<Row[]> {
  return [
    await scriptRow(servers, 'A `SKILL.md` Python script', SCRIPT, await defaultPython(), 41, 0.33),
    await scriptRow(
      servers,
      'The same with pandas, from the second call',
      PANDAS_SCRIPT,
      PYTHON_WITH_PANDAS,
      9,
      0.1,
    ),
  ];
}

export async function pythonFresh(servers: Servers): Promise<Row[]> {
  const skill = { id: 'split', handler: 'split.py', manifest: { isolation: 'fresh' } };
  const { url } = await servers.skillhost(writeSkills([skill]));
  const work = { samples: splitSamples(), connections: 8 };
  const { ours, spawn } = await interleave({
    ours: { ...work, url },
    spawn: { ...work, url: (await servers.peer('spawn', await defaultPython())).url },
  });
  return [
    rateRow('`isolation: fresh`, Python, under load', ours, 'a plain `python3` for each call', spawn, 5),
  ];
}

async function scriptRow(
  servers: Servers,
  work: string,
  source: string,
  python: string,
  calls: number,
  most: number,
): Promise<Row> {
  const root = scratchPath();
  const file = join(root, 'words/count.py');
  mkdirSync(join(root, 'words'), { recursive: true });
  writeFileSync(
    join(root, 'words/SKILL.md'),
    '---\nname: words\ndescription: Counts words.\n---\nRun count.py.',
  );
  writeFileSync(file, source);
  const { url } = await servers.skillhost(root, [], { SKILLHOST_PYTHON: python });
  const text = (words: number): string => 'word '.repeat(words);
  const call = (words: number): Sample => ({
    tag: 0,
    path: '/v1/skills/words/invoke',
    body: JSON.stringify({ input: { script: 'count.py', args: [text(words)] } }),
    answer: `"stdout":"${words * 1001}\\n"`,
  });
  await timeCall(url, call(1));
  const [ours, plain]: [number[], number[]] = [[], []];
  for (let words = 1; words <= calls; words++) {
    ours.push(await timeCall(url, call(words)));
    const start = performance.now();
    await run(python, [file, text(words)], { env: {} });
    plain.push(performance.now() - start);
  }
  await servers.stop();
  const times = median(ours) / median(plain);
  const figures = `${median(ours).toFixed(1)} against ${median(plain).toFixed(1)} ms`;
  return {
    work,
    measured: `${times.toFixed(2)}× the time of plain \`python3\` (${figures})`,
    goal: `${most}×`,
    met: times <= most,
  };
}

/** The interpreter itself, because a version manager's shim would slow the plain case down. */
export async function defaultPython(): Promise<string> {
  return (await new Runtimes({ dataDir: scratchPath(), env: process.env }).python()).executable;
}
