import { defineConfig } from 'vitest/config';

// Generous limits: tests wait on events, and a slow machine must not fail them.
const patience = {
  testTimeout: 60_000,
  hookTimeout: 60_000,
  expect: { poll: { timeout: 20_000, interval: 20 } },
};

export default defineConfig({
  test: {
    globalSetup: 'test/support/build.ts',
    maxWorkers: 2,
    projects: [
      { test: { name: 'main', include: ['test/**/*.test.ts'], exclude: ['test/system/**'], ...patience } },
      // These need a browser, a database server or Python packages.
      { test: { name: 'system', include: ['test/system/**/*.test.ts'], ...patience } },
    ],
  },
});
