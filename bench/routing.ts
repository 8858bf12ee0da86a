// Measures routing accuracy with no model: npx tsx bench/routing.ts FOLDER
// FOLDER has a subfolder for each set, with catalog.jsonl ({id, description, input_schema?}) and
// queries.jsonl ({query, expect}), where an empty `expect` means that no skill applies.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { JsonObject } from '../src/core/json.ts';
import { SkillIndex } from '../src/search/skill-index.ts';
import type { SearchableSkill } from '../src/search/skill-text.ts';

interface Query {
  query: string;
  expect: string[];
  /** The zero-based line number in the file. */
  row: number;
}

interface Result extends Query {
  /** The zero-based rank of the first correct skill in the top five, or -1. */
  rank: number;
  confident: boolean;
}

const EXAMPLE_REQUESTS = 5;
const FOLDS = 10;
const SMALL_CATALOG = 10;

const folder = process.argv[2];
if (!folder) {
  console.error('Usage: npx tsx bench/routing.ts FOLDER');
  process.exit(2);
}

const table: Record<string, object> = {};
for (const set of readdirSync(folder).filter((name) => existsSync(join(folder, name, 'catalog.jsonl')))) {
  const skills = readLines<Parameters<typeof toSkill>[0]>(join(folder, set, 'catalog.jsonl')).map(toSkill);
  const queries = readLines<Query>(join(folder, set, 'queries.jsonl')).map((query, row) => ({
    ...query,
    row,
  }));
  report(set, await evaluate(skills, queries));
  report(`${set} in catalogs of ten`, await evaluateInSmallCatalogs(skills, queries));
  report(`${set} with half of the skills`, await evaluateInHalves(skills, queries));
  if (queries.length >= skills.length * EXAMPLE_REQUESTS)
    report(`${set} with examples`, await evaluateWithExamples(skills, queries));
}
console.table(table);

async function evaluate(skills: SearchableSkill[], queries: Query[]): Promise<Result[]> {
  const index = await SkillIndex.build(skills);
  return queries.map((query) => {
    const { matches, confident } = index.search(query.query, 5);
    return { ...query, confident, rank: matches.findIndex(({ id }) => query.expect.includes(id)) };
  });
}

/** Cross-validation: each query is evaluated once, with example requests taken from the other folds. */
async function evaluateWithExamples(skills: SearchableSkill[], queries: Query[]): Promise<Result[]> {
  const results: Result[] = [];
  for (let fold = 0; fold < FOLDS; fold++) {
    const others = queries.filter(({ row }) => row % FOLDS !== fold);
    const withExamples = skills.map((skill) => {
      const own = others.filter(({ expect }) => expect.includes(skill.id));
      return { ...skill, exampleRequests: own.slice(0, EXAMPLE_REQUESTS).map(({ query }) => query) };
    });
    results.push(
      ...(await evaluate(
        withExamples,
        queries.filter(({ row }) => row % FOLDS === fold),
      )),
    );
  }
  return results;
}

/** Runs every query against each half of the catalog, so that its skill is often missing and a similar one is there. */
async function evaluateInHalves(skills: SearchableSkill[], queries: Query[]): Promise<Result[]> {
  const results: Result[] = [];
  for (const half of [0, 1].map((parity) => skills.filter((_skill, at) => at % 2 === parity))) {
    const ids = new Set(half.map(({ id }) => id));
    const remaining = queries.map((query) => ({
      ...query,
      expect: query.expect.filter((id) => ids.has(id)),
    }));
    results.push(...(await evaluate(half, remaining)));
  }
  return results;
}

/** Splits the skills into small catalogs. Runs each query against one with its skill and one without. */
async function evaluateInSmallCatalogs(skills: SearchableSkill[], queries: Query[]): Promise<Result[]> {
  const count = Math.ceil(skills.length / SMALL_CATALOG);
  const catalogAt = (index: number): SearchableSkill[] =>
    skills.filter((_skill, at) => at % count === index % count);
  const hasMatch = (subset: SearchableSkill[], { expect }: Query): boolean =>
    subset.some(({ id }) => expect.includes(id));
  const results: Result[] = [];
  for (let index = 0; index < count; index++) {
    const [own, other] = [catalogAt(index), catalogAt(index + Math.floor(count / 2))];
    const matchable = queries.filter((query) => hasMatch(own, query));
    const unmatchable = matchable
      .filter((query) => !hasMatch(other, query))
      .map((query) => ({ ...query, expect: [] }));
    results.push(...(await evaluate(own, matchable)), ...(await evaluate(other, unmatchable)));
  }
  return results;
}

function report(name: string, results: Result[]): void {
  const parts = {
    'even rows': results.filter(({ row }) => row % 2 === 0),
    'odd rows': results.filter(({ row }) => row % 2 === 1),
    all: results,
  };
  for (const [part, subset] of Object.entries(parts)) {
    const matchable = subset.filter(({ expect }) => expect.length > 0);
    const unmatchable = subset.filter(({ expect }) => expect.length === 0);
    table[`${name}, ${part}`] = {
      queries: subset.length,
      'recall@1': percent(matchable.map(({ rank }) => Number(rank === 0))),
      'nDCG@5': percent(matchable.map(({ rank }) => (rank < 0 ? 0 : 1 / Math.log2(rank + 2)))),
      'confident: right': percent(
        subset.filter(({ confident }) => confident).map(({ rank }) => Number(rank === 0)),
      ),
      'matchable: confident and right': percent(
        matchable.map(({ confident, rank }) => Number(confident && rank === 0)),
      ),
      ...(unmatchable.length > 0 && {
        'unmatchable: not confident': percent(unmatchable.map(({ confident }) => Number(!confident))),
      }),
    };
  }
}

function percent(values: number[]): number {
  return Math.round((1000 * values.reduce((sum, value) => sum + value, 0)) / values.length) / 10;
}

function readLines<T>(file: string): T[] {
  const lines = readFileSync(file, 'utf8').split('\n');
  return lines.filter((line) => line.trim()).map((line) => JSON.parse(line) as T);
}

function toSkill(entry: { id: string; description: string; input_schema?: JsonObject }): SearchableSkill {
  const { id, description, input_schema: inputSchema = {} } = entry;
  const unset = { tags: [], routingKeywords: [], negativeKeywords: [], exampleRequests: [], source: {} };
  return { id, name: id, version: '0.0.0', digest: id, description, inputSchema, ...unset };
}
