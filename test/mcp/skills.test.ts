import { expect, test } from 'vitest';
import { entryOf, skillSource } from '../../src/mcp/skills.ts';
import { load } from '../skill/load.ts';

test("a skill's directory lists the files of its entry, even if the file is named skill.md", async () => {
  const { skill } = await load({ 'skill.md': '---\nname: sample\ndescription: Packs.\n---\nPack.' });
  const source = skillSource(() => ({ skills: [skill] }) as any);
  const listed = await source.readDirectory!('skill://sample', {}, {} as any);
  expect(listed!.resources.map(({ name }) => name)).toContain('SKILL.md');
  expect((await entryOf(skill!)).resources).toMatchObject(listed!.resources.map(({ uri }) => ({ uri })));
});
