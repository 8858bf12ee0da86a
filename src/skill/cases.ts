import { readFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import type { Secrets } from '../core/call.ts';
import type { Problem } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import { closestMatch } from '../schema/values.ts';
import { Report, type Value } from './document.ts';
import { text } from './fields.ts';
import { SkillFiles } from './folder.ts';
import type { Skill } from './skill.ts';

/** A call and its expected result. */
export interface TestCase {
  name: string;
  /** An absolute path. */
  file: string;
  line: number;
  origin: 'tests' | 'examples';
  /** Undefined only if there is a `request`. */
  input?: Json;
  output?: Json;
  contains?: Json;
  /** The expected error code. */
  error?: string;
  /** A user request that should be routed to this skill. */
  request?: string;
  thought?: string;
  context?: JsonObject;
  secrets?: Secrets;
  files?: JsonObject;
  stubs?: { skills?: Json; model?: Json; fetch?: Json };
}

const CASES_FILE = 'tests/cases.json';
const CASE_KEYS = [
  'name',
  'description',
  'input',
  'output',
  'contains',
  'error',
  'request',
  'thought',
  'context',
  'secrets',
  'files',
  'stubs',
];

/** Reads the test cases in `tests/cases.json` and `examples/*.json`. */
export async function readCases(skill: Skill): Promise<{ cases: TestCase[]; problems: Problem[] }> {
  const { folder, files } = skill.source;
  // In a plain Agent Skill, the files in `examples/` can have any format.
  const hasExamples = !skill.groupId && (!skill.kind.runsScripts || !skill.source.manifest.endsWith('.md'));
  const casesFile = skill.groupId ? `tests/${skill.id}.json` : CASES_FILE;
  const paths = [
    ...files.filter((path) => path === casesFile),
    ...(hasExamples ? files.filter(isExampleFile) : []),
  ];
  const contents = new Map<string, Buffer>();
  for (const path of paths) contents.set(path, await readFile(join(await skill.source.snapshot(), path)));
  const skillFiles = new SkillFiles(folder, contents, new Report());
  const cases = paths.flatMap((path) => casesIn(skillFiles, path));
  return {
    cases,
    problems: skillFiles.report.problems.map((problem) => ({
      ...problem,
      skill: skill.id,
      version: skill.version,
    })),
  };
}

export function isExampleFile(path: string): boolean {
  return /^examples\/[^/.][^/]*\.json$/.test(path);
}

/** A file contains one case, a list of them, or `{"cases": […]}`. */
export function casesIn(files: SkillFiles, path: string): TestCase[] {
  const root = files.data(path);
  const items = (root?.keys.includes('cases') ? root.at('cases') : root)?.items ?? [];
  const stem = basename(path, '.json').replace(/^cases$/, 'case');
  const origin = path.startsWith('tests/') ? 'tests' : 'examples';
  return items.flatMap(
    (item, index) => readCase(item, items.length > 1 ? `${stem} ${index + 1}` : stem, origin) ?? [],
  );
}

function readCase(item: Value, defaultName: string, origin: TestCase['origin']): TestCase | undefined {
  if (!isJsonObject(item.json)) return item.mustBe('a case, such as {"input": {…}, "output": {…}}');
  const { input, output, contains } = item.json;
  // If the expected result is under a misspelled key, the test would pass for any output.
  const isMisspelled = item.keys.some(
    (key) => !CASE_KEYS.includes(key) && (/^expect/.test(key) || closestMatch(key, CASE_KEYS)),
  );
  item.checkKeys(CASE_KEYS, isMisspelled && origin === 'tests' ? 'error' : 'warning');
  item.at('stubs').checkKeys(['skills', 'model', 'fetch'], 'error');
  const textAt = (value: Value): string | undefined => (value.isAbsent ? undefined : text.read(value));
  const objectAt = (value: Value): JsonObject | undefined =>
    isJsonObject(value.json) ? value.json : value.isAbsent ? undefined : value.mustBe('an object');
  const secrets = item.at('secrets');
  const request = textAt(item.at('request'));
  if (input === undefined && request === undefined)
    return item.report(origin === 'tests' ? 'error' : 'warning', 'a case needs an input or a request');
  return {
    name: textAt(item.at('name')) ?? defaultName,
    file: item.file,
    get line() {
      return item.line;
    },
    origin,
    input,
    output,
    contains,
    error: textAt(isJsonObject(item.json.error) ? item.at('error', 'code') : item.at('error')),
    request,
    thought: textAt(item.at('thought')),
    context: objectAt(item.at('context')),
    secrets:
      objectAt(secrets) &&
      Object.fromEntries(secrets.keys.map((key) => [key, textAt(secrets.at(key)) ?? ''])),
    files: objectAt(item.at('files')),
    stubs: objectAt(item.at('stubs')),
  };
}
