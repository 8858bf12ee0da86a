import { afterAll, beforeAll, expect, test } from 'vitest';
import { packageRoot } from '../../src/core/files.ts';
import { startService, type TestService } from '../support/service.ts';

let s: TestService;
beforeAll(async () => void (s = await startService({ settings: { skills: [`${packageRoot}/skills`] } })));
afterAll(() => s.close());

test.each([
  ['Memory leak in the editor', 'bug', 'medium'],
  ['Great price, love it', 'praise', 'low'],
  ['My password was leaked', 'security', 'high'],
  ['I would love a dark mode', 'feature_request', 'low'],
  ['这个界面不好用', 'usability', 'low'],
  ['I lost track of time', 'other', 'low'],
  ['The battery lasts all week', 'other', 'low'],
  ['Great, another update', 'other', 'low'],
  ['It is not slow at all', 'other', 'medium'],
  ['Thanks for fixing the crash', 'other', 'medium'],
  ['The invoice page crashes', 'other', 'high'],
])('with no model, triage_feedback labels %j as %s, %s', async (text, category, priority) => {
  expect((await s.invoke('triage_feedback', { text })).data).toEqual({
    items: [{ text, category, priority }],
    method: 'rules',
  });
});
