import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { SkillIndex } from '../../src/search/skill-index.ts';
import type { SearchableSkill } from '../../src/search/skill-text.ts';
import { parseQuery, profileOf } from '../../src/search/term-weights.ts';
import { TextRanker, topPositions } from '../../src/search/text-ranker.ts';
import { searchable, search } from './catalog.ts';

const shop = [
  searchable('convert_currency', 'Converts an amount between currencies at the exchange rate of the day.'),
  searchable('create_invoice', 'Creates an invoice for a customer.'),
  searchable('get_weather', 'Gives the weather forecast for a city.'),
  searchable('meeting_minutes', '根据会议记录生成会议纪要和待办事项。'),
  searchable('stock_level', '查询仓库中商品的库存数量。'),
];

test.each<[string, Partial<SearchableSkill>]>([
  ['id', { id: 'feedWombats' }],
  ['name', { name: 'Wombat care' }],
  ['description', { description: 'All about wombats.' }],
  ['example requests', { exampleRequests: ['Is my wombat well?'] }],
  ['tags', { tags: ['wombat'] }],
  ['parameter names', { inputSchema: { properties: { wombat_id: {} } } }],
  ['nested descriptions', { inputSchema: { properties: { a: { items: { description: 'A wombat' } } } } }],
  ['enum values', { inputSchema: { $defs: { a: { anyOf: [{ enum: ['wombat'] }] } } } }],
  ['SKILL.md body', { source: { skillMdBody: `${'Filler text. '.repeat(1000)}Wombats.` } }],
])('indexes the %s', async (_part, more) => {
  const { matches } = await search([...shop, searchable('x1', 'Zzz.', more)], 'wombats');
  expect(matches).toMatchObject([{ id: more.id ?? 'x1', version: '1.0.0', reason: 'matches wombats' }]);
});

test.each([
  ['Could you please invoice this customer?', 'create_invoice'],
  ['convert 20 dollars to euros', 'convert_currency'],
  ['will it rain tomorrow?', 'get_weather'],
  ['帮我整理一下今天的会议纪要', 'meeting_minutes'],
  ['这个商品还有库存吗', 'stock_level'],
  ['天气', 'get_weather'],
  ['get_weather', 'get_weather'],
])('"%s" finds %s with confidence', async (request, id) => {
  const { ids, confident } = await search(shop, request);
  expect([ids[0], confident]).toEqual([id, true]);
});

test.each([
  'write a poem about the sea',
  'create a haiku',
  'can you help me?',
  '给我讲个笑话',
  '查询我的星座运势',
  '?!',
  '',
])('no confident match for "%s"', async (request) =>
  expect((await search(shop, request)).confident).toBe(false),
);

test.each([0, 5, 500])('the confidence threshold works with %i other skills', async (count) => {
  const others = Array.from({ length: count }, (_, n) =>
    searchable(`sync_t${n}`, `Syncs table t${n} to the archive.`),
  );
  const skills = [shop[1]!, ...others];
  expect((await search(skills, 'make an invoice')).confident).toBe(true);
  expect((await search(skills, 'create a sonnet about volcanoes')).confident).toBe(false);
});

test('a request that repeats an example request matches that skill', async () => {
  const skills = [
    searchable('parcel_fee', 'Prices the delivery of a parcel.', { tags: ['parcel'] }),
    searchable('order_status', 'Finds an order.', {
      exampleRequests: ['Has it left?', 'Where is my parcel?'],
    }),
  ];
  expect((await search(skills, 'where is my parcel')).ids[0]).toBe('order_status');
  expect((await search(skills, 'what does a parcel cost')).ids[0]).toBe('parcel_fee');
});

test('prefers the skill whose required parameters the request can fill', async () => {
  const needs = (...names: string[]) => ({
    inputSchema: {
      properties: Object.fromEntries(['city', 'date'].map((name) => [name, {}])),
      required: names,
    },
  });
  const skills = [searchable('a1', 'Hotel rooms.', needs('date')), searchable('a2', 'Hotel rooms.', needs())];
  expect((await search(skills, 'a hotel room')).ids).toEqual(['a2', 'a1']);
  expect((await search(skills, 'a hotel room on 2027-03-01')).ids).toEqual(['a1', 'a2']);
});

test.each([
  ['movie_name', {}, "a movie ticket for 'Up'"],
  ['movieTitle', {}, 'a movie ticket for Casablanca'],
  ['movie_id', {}, 'a ticket for movie 17'],
  ['tickets', { type: 'integer' }, 'two movie seats'],
  ['movie_location', {}, 'a movie ticket in Lisbon'],
])('a required %s is given by a value, not by a word of its name', async (name, schema, request) => {
  const skill = (id: string, required: string[]) =>
    searchable(id, 'Movie tickets.', { inputSchema: { properties: { [name]: schema }, required } });
  const skills = [skill('a1', [name]), skill('a2', [])];
  expect((await search(skills, 'a movie')).ids).toEqual(['a2', 'a1']);
  expect((await search(skills, request)).ids).toEqual(['a1', 'a2']);
});

test("a request's first verb says what it is for", async () => {
  const skills = [searchable('a1', 'Books a zorb.'), searchable('a2', 'Finds a zorb.')];
  expect((await search(skills, 'View a zorb that I can rent')).ids).toEqual(['a2', 'a1']);
  expect((await search(skills, 'Rent a zorb that I can view')).ids).toEqual(['a1', 'a2']);
});

test.each([
  ['a rare word counts for more than a common one', 'Places.', 'Wombats.', 'a place for wombats'],
  ['a skill on a related subject wins a tie', 'Tunes engines.', 'Tunes violins.', 'tune my cello'],
  ['a noun counts for more than a qualifier', 'Zorbed.', 'Quokka.', 'a zorbed quokka'],
  ['the last sentence counts for more than background', 'Zorbs.', 'Quokkas.', 'I have a zorb. And a quokka?'],
  [
    'a skill that names a topic beats one that has several related words',
    'Rain and snow.',
    'Weather zorbs.',
    '下雨',
  ],
  [
    'a Chinese request prefers the description that it covers most',
    '苹果香蕉葡萄。梨，桃，杏，橙',
    '苹果。梨，桃，杏，橙，枣，梅，柿，柚，榴，荔，椰，莓',
    '苹果',
  ],
])('%s', async (_name, worse, better, request) => {
  const skills = [searchable('a1', worse), searchable('a2', better)];
  expect((await search(skills, request)).ids).toEqual(['a2', 'a1']);
});

test.each([
  ['get_zorb', 'get a zorb', 'get_zorbs', 'get my zorbs'],
  ['quokka_zorb', 'a quokka zorb', 'zorb_quokka', 'a zorb quokka'],
  ['remove_all_zorb', 'remove every zorb', 'remove_zorb', 'remove the zorb'],
  ['zorbs', 'zorbs', 'all_zorbs', 'several zorbs'],
])('tells %s (%s) from %s (%s)', async (first, forFirst, second, forSecond) => {
  const skills = [searchable(first, 'A zorb.'), searchable(second, 'A zorb.')];
  expect((await search(skills, forFirst)).ids[0]).toBe(first);
  expect((await search(skills, forSecond)).ids[0]).toBe(second);
});

test.each([
  ['Simplifies.', 'simplifications'],
  ['Multiplies.', 'multiplication'],
])('"%s" matches "%s"', async (description, request) => {
  expect((await search([searchable('a1', description)], request)).ids).toEqual(['a1']);
});

test('a Chinese function character matches only as a part of a word', async () => {
  const skills = [searchable('a1', '在线')];
  expect((await search(skills, '在家')).ids).toEqual([]);
  expect((await search(skills, '在线')).ids).toEqual(['a1']);
});

test("a skill's first clause counts for more in its word vector than the rest", async () => {
  const skills = [
    searchable('a1', 'Tunes engines, not violins.'),
    searchable('a2', 'Tunes violins, not engines.'),
  ];
  expect((await search(skills, 'tune my cello')).ids).toEqual(['a2', 'a1']);
});

test("a topic counts for less in a skill that has the request's own word", async () => {
  const skills = [searchable('a1', 'Weather, rain.'), searchable('a2', 'Weather, snow.')];
  const ranker = await TextRanker.build(skills.map(profileOf));
  const query = parseQuery('rain');
  const topicOnly = Object.assign(new Map([...query].filter(([, { topic }]) => topic)), query);
  const [withWord, without] = ranker.score(topicOnly);
  expect(withWord! / without!).toBeCloseTo(0.6);
});

test('any text returns distinct skills in descending order, each with a reason', async () => {
  const index = await SkillIndex.build(shop);
  const piece = fc.oneof(
    fc.string({ unit: 'binary' }),
    fc.constantFrom('weather', '库存', 'customer', '__proto__'),
  );
  fc.assert(
    fc.property(fc.array(piece), (pieces) => {
      const { matches } = index.search(pieces.join(' '), 3);
      const scores = matches.map(({ score }) => score);
      expect(scores).toEqual(scores.filter((score) => score > 0).toSorted((a, b) => b - a));
      expect(new Set(matches.filter(({ reason }) => reason).map(({ id }) => id)).size).toBe(matches.length);
    }),
    { seed: 6 },
  );
});

test('topPositions agrees with a full sort', () => {
  fc.assert(
    fc.property(fc.array(fc.nat(5)), fc.integer({ min: 1, max: 6 }), (scores, count) => {
      const sorted = [...scores.keys()].filter((at) => scores[at]).sort((a, b) => scores[b]! - scores[a]!);
      expect(topPositions(Float32Array.from(scores), count)).toEqual(sorted.slice(0, count));
    }),
    { seed: 6 },
  );
});

test('a large catalog is indexed in slices, and a reload reads only the skill that changed', async () => {
  let reads = 0;
  const skills = Array.from({ length: 5000 }, (_, n) => ({
    ...searchable(`skill_${n}`, ''),
    get description() {
      reads++;
      return `Syncs table t${n} to the archive.`;
    },
  }));
  const known = new WeakMap();
  const building = SkillIndex.build(skills, known);
  await setImmediate();
  expect(reads).toBeLessThan(skills.length);
  expect((await building).search('sync t4321', 1).matches[0]?.id).toBe('skill_4321');

  reads = 0;
  const index = await SkillIndex.build([...skills, searchable('fresh', 'Feeds wombats.')], known);
  expect(index.search('wombat', 1).matches[0]?.id).toBe('fresh');
  expect(reads).toBe(0);
});

test('a command prefers the skill whose id has its verb', async () => {
  const skills = [
    searchable('review_rules', 'Who can dismiss a review.'),
    searchable('pulls_dismiss_review', 'Takes back a review.'),
  ];
  const ratio = async (request) => {
    const ranker = await TextRanker.build(skills.map(profileOf));
    const [other, named] = ranker.score(parseQuery(request));
    return named! / other!;
  };
  expect(await ratio('dismiss this review')).toBeGreaterThan(await ratio('dismiss review'));
});

test('a parameter that most of an API requires does not hide its skills', async () => {
  const inputSchema = {
    required: ['tenant', 'region', 'project'],
    properties: { tenant: { type: 'string' }, region: { type: 'string' }, project: { type: 'string' } },
  };
  const first = async (others: number) => {
    const skills = [
      searchable('list_backups', 'Lists backups.', { inputSchema }),
      searchable('list_backup_plans', 'Lists backup plans.'),
      ...Array.from({ length: 200 }, (_, n) =>
        searchable(`op${n}`, `Operation ${n}.`, n < others ? { inputSchema } : {}),
      ),
    ];
    return (await search(skills, 'list the backups')).ids[0];
  };
  expect([await first(0), await first(200)]).toEqual(['list_backup_plans', 'list_backups']);
});
