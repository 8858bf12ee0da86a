import { describe, expect, test, vi } from 'vitest';
import { Failure } from '../../src/core/errors.ts';
import type { JsonObject } from '../../src/core/json.ts';
import { REVIEW_LIMITS, Reviews } from '../../src/history/reviews.ts';
import { type Backend, newPlace, storeAt } from '../db/backend.ts';

const error = new Failure('INVALID_OUTPUT', 'refused').body;

/** Review queue tests that run on both SQLite and PostgreSQL. */
export function reviewStoreSuite(backend: Backend): void {
  async function open(maxItems?: number) {
    const reviews = new Reviews(await storeAt(await newPlace(backend)), maxItems);
    async function add(skill: string, input: JsonObject, owner = 'api') {
      // Reviews created in the same millisecond have no defined order.
      const before = Date.now();
      await vi.waitUntil(() => Date.now() > before, { interval: 1 });
      await reviews.add({
        invocationId: 'req_1',
        owner,
        skill,
        version: '1.0.0',
        data: { input, answer: '', error },
      });
      return (await reviews.list({ status: 'open', limit: 1 })).reviews[0]!;
    }
    return { reviews, add };
  }

  describe('the stored queue', () => {
    test('deletes the oldest reviews of only the skill that is over its limit, and paginates the rest', async () => {
      const { reviews, add } = await open(3);
      await add('quiet', { n: 0 });
      for (const n of [1, 2, 3, 4, 5]) await add('noisy', { n });
      const first = await reviews.list({ status: 'open', limit: 2 });
      const second = await reviews.list({ status: 'open', limit: 2, cursor: first.next_cursor! });
      expect([...first.reviews, ...second.reviews].map(({ input }) => input?.n)).toEqual([5, 4, 3, 0]);
      expect(second.next_cursor).toBeNull();
    });

    test('deletes the reviews of the caller that has the most, and the oldest of all when they are level', async () => {
      const { reviews, add } = await open(3);
      const kept = async () =>
        (await reviews.list({ status: 'open', limit: 10 })).reviews.map(({ input }) => input?.n);
      await add('a', { n: 0 }, 'quiet');
      for (const n of [1, 2, 3, 4]) await add('a', { n }, 'noisy');
      expect(await kept()).toEqual([4, 3, 0]);
      await add('a', { n: 5 }, 'third');
      expect(await kept()).toEqual([5, 4, 0]);
      await add('a', { n: 6 }, 'fourth');
      expect(await kept()).toEqual([6, 5, 4]);
    });

    test('stores values exactly, and omits data that is too large', async () => {
      const { reviews, add } = await open();
      const input = { id: 2026010100000000001n, text: 'a\0中' };
      const { id } = await add('a', input);
      const large = 'x'.repeat(REVIEW_LIMITS.characters);
      await expect(reviews.resolve(id, large)).rejects.toMatchObject({ code: 'TOO_LARGE' });
      expect(await reviews.resolve(id, null)).toMatchObject({ input, output: null, status: 'resolved' });
      expect(await add('a', { large })).toMatchObject({ omitted: 'too_large' });
    });

    test('allows only one of two concurrent requests to close a review', async () => {
      const { reviews, add } = await open();
      const { id } = await add('a', {});
      const results = await Promise.allSettled([reviews.resolve(id, 1), reviews.dismiss(id)]);
      expect(results.filter(({ status }) => status === 'rejected')).toMatchObject([
        { reason: { code: 'CONFLICT' } },
      ]);
    });
  });
}
