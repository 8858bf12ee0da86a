import { describe, expect, test } from 'vitest';
import { splitDisclaimers } from '../../src/search/skill-text.ts';
import { searchable, search } from './catalog.ts';

describe('keywords', () => {
  test.each([
    ['Order Status', 'my ORDER   status, please', true],
    ['order status', 'order-status?', true],
    ['art', 'start the party', false],
    ['art', 'arts', false],
    ['café', 'CAFE\u0301 nearby', true],
    ['caf', 'café', false],
    ['Straße', 'STRASSE', true],
    ['заказ', 'Мой ЗАКАЗ', true],
    ['заказ', 'заказчик', false],
    ['订单', '查一下订单状态', true],
    ['sku', '这个SKU还有吗', true],
    ['api', 'ＡＰＩ', true],
    ['c++', 'I write C++.', true],
    ['c++', 'I write C.', false],
    ['.*', 'anything', false],
    ['__proto__', 'constructor', false],
    ['', 'anything', false],
  ])('"%s" in "%s": %s', async (keyword, request, found) => {
    const { matches } = await search([searchable('x1', 'Zzz.', { routingKeywords: [keyword] })], request);
    expect((matches[0]?.score ?? 0) >= 1).toBe(found);
  });

  test('a keyword outranks any text match, and is the reason', async () => {
    const skills = [
      searchable('track_parcel', 'Tracks a lost parcel.'),
      searchable('escalate', 'Calls a person.', { routingKeywords: ['urgent'] }),
    ];
    const { ids, matches, confident } = await search(skills, 'urgent: track my lost parcel');
    expect(ids).toEqual(['escalate', 'track_parcel']);
    expect(matches[0]?.reason).toContain('keyword "urgent"');
    expect(confident).toBe(true);
  });

  test('the longer keyword wins', async () => {
    const skills = [
      searchable('a', 'One.', { routingKeywords: ['order'] }),
      searchable('b', 'Two.', { routingKeywords: ['order status'] }),
    ];
    expect((await search(skills, 'order status')).ids).toEqual(['b', 'a']);
  });

  test('a negative keyword excludes a skill, even one with a keyword in the request', async () => {
    const skills = [
      searchable('status', 'Finds an order.', {
        routingKeywords: ['order'],
        negativeKeywords: ['Refund', '退款'],
      }),
    ];
    expect(await search(skills, 'refund my order')).toMatchObject({ ids: [], confident: false });
    expect((await search(skills, 'order要退款')).ids).toEqual([]);
    expect((await search(skills, 'a nonrefundable order')).ids).toEqual(['status']);
  });
});

describe('disclaimers', () => {
  test.each([
    'Tracks parcels. Not for refunds.',
    'Not for refunds. Tracks parcels.',
    'Tracks parcels, not for refunds',
    'Tracks parcels (NOT FOR refunds).',
    'Tracks parcels. Not for money matters, e.g. refunds.',
    'Tracks parcels. Not for money matters, such as fees, etc. or refunds.',
    'Tracks parcels.\r\nNot for exchanges,\r\nrefunds or\r\nRefunds abroad.',
    'Tracks parcels. Not\nfor refunds.',
    "Tracks parcels. Don't use it for refunds.",
    'Tracks parcels. Do not use this skill when the customer wants refunds.',
    'Tracks parcels. For refunds, do not use this skill.',
    'Tracks parcels. Does not issue refunds.',
    'Tracks parcels; refunds are not supported.',
    'Tracks parcels. Not for money; for refunds use another.',
    'Tracks parcels. For refunds use refund_order instead.',
    'Not for:\n- exchanges\n- refunds\n\nTracks parcels.',
    'Tracks parcels.\nNot for:\n- exchanges. Also refunds.\n- refunds',
    '## When not to use\nRefunds.\n\nMore refunds.\n## Use\nTracks parcels.',
    '查询 parcels。不适用于 refunds。',
    '查询 parcels，不负责换货、refunds',
    '不适用于 refunds\n查询 parcels',
    '不适用于 refunds.查询 parcels',
    '不负责 refunds；用于查询 parcels。',
    '查询 parcels。不适用于：\n1. 换货\n2. refunds',
  ])('%j', (text) => {
    const { claims, disclaimers } = splitDisclaimers(text);
    expect(disclaimers).not.toEqual([]);
    expect(claims).toContain('parcels');
    expect(claims).not.toMatch(/refund/i);
  });

  test.each([
    'Finds not-for-profit groups.',
    'Use it when a parcel has not arrived.',
    'Use it when a user cannot log in.',
    'Use it for users who do not use email.',
    'Use this instead of a web search.',
    'Fills a knot for you.',
  ])('%j has no disclaimer', (text) => {
    expect(splitDisclaimers(text)).toEqual({ claims: text, disclaimers: [] });
  });

  test('are ignored in every indexed field', async () => {
    const disclaimer = 'Not for refunds. 不适用于退款。';
    const skill = searchable('status', `Finds an order. ${disclaimer}`, {
      source: { skillMdBody: disclaimer },
      inputSchema: { properties: { id: { description: disclaimer } } },
    });
    for (const request of ['refunds', '退款']) expect((await search([skill], request)).ids).toEqual([]);
  });
});
