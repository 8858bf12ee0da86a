import { Type } from '@sinclair/typebox';
import type { Registry } from '../../registry/registry.ts';
import type { Rollout } from '../../rollout/rollout.ts';
import type { App } from '../app.ts';
import { agentRoutes } from './admin/agents.ts';
import { journalRoutes } from './admin/journal.ts';
import { publishRoutes } from './admin/publish.ts';
import { releaseRoutes } from './admin/releases.ts';
import { config, tags } from './admin/schemas.ts';

const Problem = Type.Object({
  severity: Type.String({ enum: ['error', 'warning'] }),
  file: Type.String(),
  line: Type.Optional(Type.Integer()),
  message: Type.String(),
  skill: Type.Optional(Type.String()),
  version: Type.Optional(Type.String()),
});

const problems = {
  tags,
  summary: 'What does not load, and where folders differ from what is pinned or published',
  response: { 200: Type.Object({ problems: Type.Array(Problem) }) },
};

export function adminRoutes(app: App, { registry, rollout }: { registry: Registry; rollout: Rollout }): void {
  app.get('/v1/problems', { config, schema: problems }, () => ({ problems: registry.problems }));
  for (const routes of [publishRoutes, releaseRoutes, agentRoutes, journalRoutes]) routes(app, rollout);
}
