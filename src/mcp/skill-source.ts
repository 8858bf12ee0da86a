import type { ServerContext } from '@modelcontextprotocol/server';
import { DIRECTORY_MIME_TYPE, type SkillSource } from '@modelcontextprotocol/server/ext/skills';
import type { CatalogView } from '../registry/view.ts';
import type { Skill } from '../skill/definition.ts';
import { asResource, mimeTypeOf } from './kept-files.ts';
import { MCP_LIMITS } from './limits.ts';
import { pageAfter } from './pages.ts';
import { GUIDE } from './served-guide.ts';
import { entryOf, locate, readFileOf, servedPaths, specName, uriOf } from './skill-entry.ts';

/** The `SKILL.md` skills that a caller may see, for the Skills extension. */
export function skillSource(viewOf: (context: ServerContext) => CatalogView): SkillSource {
  const guided = (context: ServerContext): Skill[] =>
    viewOf(context).skills.filter(({ source }) => source.guide !== undefined);

  return {
    async list({ cursor }, context) {
      const { page, nextCursor } = pageAfter(guided(context), cursor, MCP_LIMITS.skillsPerPage);
      const skills = [];
      for (const skill of page) skills.push(await entryOf(skill));
      return { skills, nextCursor };
    },

    async get(uri, context) {
      const found = locate(guided(context), uri);
      return found?.path === GUIDE ? entryOf(found.skill) : undefined;
    },

    async read(uri, context) {
      const found = locate(guided(context), uri);
      const bytes = found && (await readFileOf(found.skill, found.path));
      return bytes && asResource(found.path, bytes);
    },

    readDirectory(uri, _page, context) {
      const found = locate(guided(context), uri);
      if (!found) return Promise.resolve(undefined);
      const prefix = found.path && `${found.path}/`;
      const below = servedPaths(found.skill).filter((path) => path.startsWith(prefix));
      const children = new Map(
        below.map((path) => {
          const [name = '', deeper] = path.slice(prefix.length).split('/');
          const mimeType = deeper === undefined ? mimeTypeOf(name) : DIRECTORY_MIME_TYPE;
          return [name, { uri: uriOf(found.skill, prefix + name), name, mimeType }];
        }),
      );
      return Promise.resolve(children.size > 0 ? { resources: [...children.values()] } : undefined);
    },

    listResources: (context) =>
      Promise.resolve(
        guided(context)
          .slice(0, MCP_LIMITS.listedResources)
          .map((skill) => ({
            uri: uriOf(skill, GUIDE),
            name: specName(skill),
            description: skill.description,
            mimeType: 'text/markdown',
          })),
      ),
  };
}
