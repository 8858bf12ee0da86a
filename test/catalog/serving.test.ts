import { expect, onTestFinished, test } from 'vitest';
import { codeSkill, writeFiles } from '../support/files.ts';
import { startService } from '../support/service.ts';

const returning = (version: number, answer: string, folder: string) =>
  codeSkill('a', `export const run = () => '${answer}';`, `version: ${version}`, folder);

test('no request fails while folders change, and no caller falls back to an older version', async () => {
  const s = await startService({
    skills: { ...returning(1, 'old', 'first'), ...returning(2, 'two', 'second') },
  });
  const answers: string[] = [];
  const callUntil = async (isDone: () => boolean) => {
    do {
      const result = await s.invoke('a');
      const answer = result.data ?? result.error.code;
      if (answer !== answers.at(-1)) answers.push(answer);
    } while (!isDone());
  };
  const problems = () => s.service.folders.current.problems;
  try {
    await callUntil(() => true);
    writeFiles(s.skillsDir, returning(2, 'edited', 'second'));
    await callUntil(() => answers.includes('edited'));
    writeFiles(s.skillsDir, returning(3, 'three', 'third'));
    await callUntil(() => answers.includes('three'));
    writeFiles(s.skillsDir, { 'third/skill.yaml': '{ nothing here says which skill this was' });
    await callUntil(() => problems().length > 0);
    await callUntil(() => true);
  } finally {
    await s.close();
  }
  expect(answers).toEqual(['two', 'edited', 'three']);

  const restarted = await startService({ folder: s.folder });
  onTestFinished(() => restarted.close());
  expect((await restarted.invoke('a')).error.code).toBe('UNAVAILABLE');
  expect((await restarted.invoke('a@2')).data).toBe('edited');
});
