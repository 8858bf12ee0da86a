import { execFileSync } from 'node:child_process';

/** Workers and the CLI run from dist/, so the tests build it first. */
export default function setup() {
  execFileSync(process.execPath, ['scripts/build.js'], { stdio: 'inherit' });
}
