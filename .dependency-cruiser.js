// A folder of src/ imports only from the rows below its own.
const rows = [
  ['cli'],
  ['app'],
  ['http', 'mcp'],
  ['tools', 'releases', 'import'],
  ['jobs', 'history', 'workspaces', 'checks'],
  ['invoke'],
  ['kinds', 'search', 'auth'],
  ['catalog', 'sandbox', 'llm'],
  ['skill'],
  ['schema', 'db'],
  ['core'],
  ['guest'],
];

const anyOf = (folders) => `^src/(${folders.join('|')})/`;

const layerRules = rows.map((row, index) => ({
  name: 'import-only-from-lower-rows',
  from: { path: anyOf(row) },
  // The guest is bundled with the JSON codec, so that both ends of the pipe agree.
  to: { path: anyOf(rows.slice(0, index + 1).flat()), pathNot: ['^src/$1/', '^src/core/json\\.ts$'] },
}));

export default {
  forbidden: [
    ...layerRules,
    { name: 'no-cycles', from: {}, to: { circular: true } },
    {
      name: 'folder-needs-a-row',
      from: { path: '^src/', pathNot: anyOf([...rows.flat(), 'console']) },
      to: {},
    },
    {
      name: 'console-uses-only-the-http-api',
      from: { path: '^src/console/' },
      to: { path: '^src/', pathNot: ['^src/console/', '^src/core/json\\.ts$'] },
    },
    { name: 'server-has-no-browser-code', from: { pathNot: '^src/console/' }, to: { path: '^src/console/' } },
    {
      name: 'fastify-only-in-edges',
      from: { pathNot: anyOf(['app', 'http']) },
      to: { path: '^node_modules/@?fastify/' },
    },
  ].map((rule) => ({ ...rule, severity: 'error' })),
  options: {
    // Counts type imports too.
    tsPreCompilationDeps: true,
    doNotFollow: { path: 'node_modules' },
    enhancedResolveOptions: { exportsFields: ['exports'], conditionNames: ['import', 'require', 'node'] },
  },
};
