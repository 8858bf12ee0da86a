import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { JsonObject } from '../src/core/json.ts';
import { SkillIndex } from '../src/search/skill-index.ts';
import type { SearchableSkill } from '../src/search/skill-text.ts';

// Measures routing accuracy with no model: npx tsx bench/routing.ts FOLDER
// FOLDER has a subfolder for each set, with catalog.jsonl ({id, description, input_schema?}) and
// queries.jsonl ({query, expect}), where an empty `expect` means that no skill fits.

interface Query {
  query: string;
  expect: string[];
  /** Its place in the file, from 0. */
  row: number;
}

interface Answer extends Query {
  /** Of the first right skill among five, from 0; -1 if there is none. */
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
  report(set, await answer(skills, queries));
  report(`${set} in tens`, await answerInSmallCatalogs(skills, queries));
  if (queries.length >= skills.length * EXAMPLE_REQUESTS)
    report(`${set} with examples`, await answerWithExamples(skills, queries));
}
console.table(table);

async function answer(skills: SearchableSkill[], queries: Query[]): Promise<Answer[]> {
  const index = await SkillIndex.build(skills);
  return queries.map((query) => {
    const { matches, confident } = index.search(query.query, 5);
    return { ...query, confident, rank: matches.findIndex(({ id }) => query.expect.includes(id)) };
  });
}

/** Cross-validation: each query is answered once, with example requests taken from the other folds. */
async function answerWithExamples(skills: SearchableSkill[], queries: Query[]): Promise<Answer[]> {
  const answers: Answer[] = [];
  for (let fold = 0; fold < FOLDS; fold++) {
    const others = queries.filter(({ row }) => row % FOLDS !== fold);
    const taught = skills.map((skill) => {
      const own = others.filter(({ expect }) => expect.includes(skill.id));
      return { ...skill, exampleRequests: own.slice(0, EXAMPLE_REQUESTS).map(({ query }) => query) };
    });
    answers.push(
      ...(await answer(
        taught,
        queries.filter(({ row }) => row % FOLDS === fold),
      )),
    );
  }
  return answers;
}

/** Deals the skills into small catalogs, and asks each query of its own and of another, which lacks its skill. */
async function answerInSmallCatalogs(skills: SearchableSkill[], queries: Query[]): Promise<Answer[]> {
  const count = Math.ceil(skills.length / SMALL_CATALOG);
  const dealt = (hand: number): SearchableSkill[] =>
    skills.filter((_skill, at) => at % count === hand % count);
  const fits = (some: SearchableSkill[], { expect }: Query): boolean =>
    some.some(({ id }) => expect.includes(id));
  const answers: Answer[] = [];
  for (let hand = 0; hand < count; hand++) {
    const [own, other] = [dealt(hand), dealt(hand + Math.floor(count / 2))];
    const asked = queries.filter((query) => fits(own, query));
    const strays = asked.filter((query) => !fits(other, query)).map((query) => ({ ...query, expect: [] }));
    answers.push(...(await answer(own, asked)), ...(await answer(other, strays)));
  }
  return answers;
}

function report(name: string, answers: Answer[]): void {
  const parts = {
    'even rows': answers.filter(({ row }) => row % 2 === 0),
    'odd rows': answers.filter(({ row }) => row % 2 === 1),
    all: answers,
  };
  for (const [part, some] of Object.entries(parts)) {
    const real = some.filter(({ expect }) => expect.length > 0);
    const noFit = some.filter(({ expect }) => expect.length === 0);
    table[`${name}, ${part}`] = {
      queries: some.length,
      'recall@1': percent(real.map(({ rank }) => Number(rank === 0))),
      'nDCG@5': percent(real.map(({ rank }) => (rank < 0 ? 0 : 1 / Math.log2(rank + 2)))),
      'real kept': percent(real.map(({ confident }) => Number(confident))),
      ...(noFit.length > 0 && {
        'no-fit refused': percent(noFit.map(({ confident }) => Number(!confident))),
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
