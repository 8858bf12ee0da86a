import { defineConfig } from 'vitest/config';

// Generous limits: tests wait on events, and a slow machine must not fail them.
const timeouts = {
  testTimeout: 60_000,
  hookTimeout: 60_000,
  expect: { poll: { timeout: 20_000, interval: 20 } },
};

export default defineConfig({
  test: {
    globalSetup: 'test/support/build.ts',
    maxWorkers: 2,
    // Code that runs in other processes is not measured.
    coverage: {
      include: ['src/**/*.ts'],
      exclude: ['src/cli', 'src/console', 'src/guest', 'src/**/*.entry.ts'],
      reporter: ['text-summary', 'html'],
    },
    projects: [
      { test: { name: 'main', include: ['test/**/*.test.ts'], exclude: ['test/system/**'], ...timeouts } },
      // These need a browser, a database server or Python packages.
      { test: { name: 'system', include: ['test/system/**/*.test.ts'], ...timeouts } },
    ],
  },
});
