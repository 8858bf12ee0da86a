import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { packageRoot } from '../../src/core/files.ts';
import { parseQuery, profileOf } from '../../src/search/term-weights.ts';
import { TextRanker } from '../../src/search/text-ranker.ts';
import { startService } from '../support/service.ts';
import { search, searchable } from './catalog.ts';

describe('with the bundled skills', () => {
  let s;
  beforeAll(
    async () => void (s = await startService({ settings: { skills: [join(packageRoot, 'skills')] } })),
  );
  afterAll(() => s.close());
  const routed = async (query) => {
    const { confident, matches } = (await s.request('POST', '/v1/route', { query })).body;
    return confident ? matches[0].id : null;
  };

  test.each([
    'order a pizza',
    'I would like to order two pizzas',
    'Can you change the address on my order?',
    'write a review of this restaurant',
    'schedule a meeting for Monday',
    'transcribe the audio of our meeting',
    '帮我预订下周一的会议室',
    '幫我預訂下週一的會議室',
    '帮我写一条好评',
    'Review my code',
    "What's the status of my visa?",
    'Give me feedback on my essay',
    'Translate this review into French',
    'Reply to this customer review',
    'Set up a meeting with Ann',
    '安排一個會議',
  ])('"%s" is not confident', async (query) => expect(await routed(query)).toBe(null));

  test.each([
    ['Where is my order?', 'query_order_status'],
    ['Has my order shipped yet?', 'query_order_status'],
    ['Where is my order 2026010100000000001?', 'query_order_status'],
    ['查订单', 'query_order_status'],
    ['Is this review positive?', 'review_sentiment'],
    ['Write the minutes for this transcript', 'meeting_minutes'],
    ['我的訂單發貨了嗎', 'query_order_status'],
    ['整理會議紀要', 'meeting_minutes'],
  ])('"%s" goes to %s', async (query, id) => expect(await routed(query)).toBe(id));
});

test('traditional and simplified Chinese match each other, in keywords too', async () => {
  const skills = [
    searchable('a', '查詢匯率與貨幣換算', { negativeKeywords: ['歷史'] }),
    searchable('b', '检查发票的真伪', { routingKeywords: ['验票'] }),
  ];
  expect(await search(skills, '货币汇率换算')).toMatchObject({ ids: ['a'], confident: true });
  expect(await search(skills, '發票真偽')).toMatchObject({ ids: ['b'], confident: true });
  expect((await search(skills, '驗票')).matches[0].reason).toContain('keyword');
  expect((await search(skills, '历史汇率')).ids).toEqual([]);
});

test('a Chinese word counts for more than a bigram that spans two words', async () => {
  const skills = [searchable('a', '气预'), searchable('b', '苹果')];
  expect((await search(skills, '空气预热苹果')).ids).toEqual(['b', 'a']);
});

test("a word of a skill's id is better evidence than another of its words", async () => {
  const isConfident = async (id: string) => {
    const skill = searchable(id, 'Feeds a wombat.');
    const ranker = await TextRanker.build([profileOf(skill)]);
    return ranker.isConfident(parseQuery('wombat burrow'), Float32Array.of(1), 0, 0.2);
  };
  expect([await isConfident('wombat'), await isConfident('keeper')]).toEqual([true, false]);
});

test('"not for" text counts against a skill', async () => {
  const [plain, limited] = ['', ' Not for scanned pages.'].map((text, at) =>
    searchable(`reader${at}`, `Extracts the tables of a PDF.${text}`),
  );
  expect((await search([limited, plain], 'extract tables from a scanned PDF')).ids[0]).toBe('reader0');
  expect((await search([limited, plain], 'extract tables from a PDF')).confident).toBe(false);
  const rooms = searchable('rooms', 'Meeting rooms and their equipment. Not for booking.');
  expect((await search([rooms], 'meeting room equipment')).confident).toBe(true);
  expect((await search([rooms], 'reserve a meeting room')).confident).toBe(false);
});

test('a request whose action differs prefers the skill with that action, and is not confident without it', async () => {
  const [find, cancel] = [
    searchable('find_booking', 'Finds a hotel booking.'),
    searchable('cancel_booking', 'Cancels a hotel booking.'),
  ];
  expect(await search([find, cancel], 'remove my hotel booking')).toMatchObject({
    candidates: ['cancel_booking'],
    confident: true,
  });
  expect((await search([find], 'remove my hotel booking')).confident).toBe(false);
  expect((await search([cancel], 'where is my hotel booking')).confident).toBe(false);
});

test.each([
  ['enable_alerts', 'Turns on stock alerts.', 'disable stock alerts'],
  ['disable_alerts', 'Turns off stock alerts.', 'please enable stock alerts'],
  ['disable_alerts', '停用库存提醒', '启用库存提醒'],
  ['start_backup', 'The nightly backup.', 'stop the nightly backup'],
  ['approve_expense', 'An expense claim.', 'reject the expense claim'],
  ['issues_lock', 'Locks the comments of an issue.', 'unlock the comments of the issue'],
  ['unsubscribe_newsletter', 'The weekly newsletter.', 'subscribe to the weekly newsletter'],
  ['get_spending_limit', 'The spending limit of a card.', 'set the spending limit of my card'],
  ['set_spending_limit', 'The spending limit of a card.', 'what is the spending limit of my card'],
  ['create_ticket', 'A support ticket.', 'where is my support ticket'],
  ['add_server', 'A backup server.', 'give me a list of backup servers'],
  ['order_get', 'A pizza order.', 'order a pizza'],
  ['put_badge', 'A visitor badge.', 'delete the visitor badge'],
  ['list_archived_messages', 'Archived messages.', 'I want to archive my messages'],
  ['gists_list_starred', 'Starred gists.', 'star that gist'],
  ['get_closed_tickets', 'Closed tickets.', 'close ticket 44'],
  ['check_if_merged', 'Whether a pull request is merged.', 'Can you merge my pull request?'],
])('%s (%s) is no candidate for "%s"', async (id, description, request) => {
  const found = await search([searchable(id, description)], request);
  expect(found).toMatchObject({ ids: [id], confident: false, candidates: [] });
});

test.each([
  ['run_report', 'The quarterly sales report.', 'show me the quarterly sales report'],
  ['start_timer', 'A kitchen timer.', 'set a kitchen timer'],
  ['update_alerts', 'Stock alerts.', 'disable stock alerts'],
  ['lock_door', 'Can lock or unlock the garage door.', 'unlock the garage door'],
  ['read_mail', 'The mail in an inbox.', 'show me unread mail in my inbox'],
  ['unit_converter', 'Miles and kilometres.', 'miles in kilometres, and it is urgent'],
  ['post_badges', 'A visitor badge.', 'create a visitor badge'],
  ['shop_orders', 'Lists the orders of a shop.', 'list the orders of my shop'],
])('%s (%s) is a candidate for "%s"', async (id, description, request) => {
  expect((await search([searchable(id, description)], request)).candidates).toEqual([id]);
});

test('a command prefers the skill that does it to one that reads its result', async () => {
  const skills = [
    searchable('list_archived_messages', 'Lists archived messages.'),
    searchable('archive_message', 'Archives a message.'),
  ];
  expect(await search(skills, 'archive my messages')).toMatchObject({
    candidates: ['archive_message'],
    confident: true,
  });
  expect((await search(skills, 'archived messages')).ids[0]).toBe('list_archived_messages');
});

test.each([
  ['get_invoice', 'Gets an invoice.', 'void the invoice', false],
  ['create_invoice', 'Creates an invoice. It is never void.', 'void the invoice', false],
  ['update_invoice', 'Edits or voids an invoice.', 'void the invoice', true],
  ['get_coupon', 'Gets a coupon.', 'apply the coupon', false],
  ['get_webhook', 'Gets a webhook.', 'ping the webhook', false],
  ['get_database', 'Gets a database.', 'seed the database', false],
  ['get_video', 'Gets a video.', 'embed this video', false],
  ['list_labels', 'Lists the labels of an issue.', 'label this issue', false],
  ['get_option_price', 'Gets the price of an option.', 'price this option', true],
  ['get_weather', 'Gets the weather forecast.', 'forecast the weather', true],
  ['get_ranked_players', 'Gets players by score.', 'rank the players', true],
  ['get_gift_ideas', 'Gift ideas.', 'I want to surprise my son. Any gift ideas?', true],
  ['list_flights', 'Lists flights.', 'flight this Friday', true],
  ['search_hotels', 'Finds hotels by the beach.', 'hotel on the beach', true],
  ['get_shortened_link', 'Gets a link, and shortens it.', 'shorten this link', true],
])('%s (%s) is a candidate for "%s", confident: %s', async (id, description, request, confident) => {
  expect(await search([searchable(id, description)], request)).toMatchObject({ candidates: [id], confident });
});
