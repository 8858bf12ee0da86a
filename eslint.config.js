import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

// A folder of src/ imports only from the rows below its own.
const rows = [
  ['cli'],
  ['app'],
  ['http', 'mcp'],
  ['tools', 'rollout'],
  ['quality', 'jobs'],
  ['invoke'],
  ['runners', 'routing', 'access'],
  ['sandbox', 'registry', 'model'],
  ['skill', 'store', 'telemetry'],
  ['core'],
  ['guest'],
];

const importDirection = rows.flatMap((row, index) =>
  row.map((folder) => {
    const above = rows.slice(0, index + 1).flatMap((others) => others.filter((other) => other !== folder));
    // The guest is bundled with the one JSON codec, so that both ends of the pipe agree.
    const forbidden = above.map((other) => (other === 'core' ? 'core/(?!json\\.ts)' : `${other}/`));
    const patterns = [
      { regex: `^(\\.\\./)+(${forbidden.join('|') || '$'})`, message: 'Import only from lower rows.' },
      ...(index > 2 ? [{ regex: '^@?fastify', message: 'Fastify stays in the edges.' }] : []),
    ];
    return { files: [`src/${folder}/**/*.ts`], rules: { 'no-restricted-imports': ['error', { patterns }] } };
  }),
);

export default defineConfig(
  { ignores: ['dist', '.skillhost', '.tools', 'test/fixtures'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { files: ['**/*.js'], rules: { 'no-undef': 'off' } },
  {
    files: ['src/**/*.ts'],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: { '@typescript-eslint/explicit-module-boundary-types': 'error' },
  },
  { files: ['test/**'], rules: { '@typescript-eslint/no-explicit-any': 'off' } },
  importDirection,
);
