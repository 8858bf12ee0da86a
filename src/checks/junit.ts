import { createRequire } from 'node:module';
import type { Builder, TestSuite } from 'junit-report-builder';
import type { CaseResult } from './test.ts';

// Its types describe a default export that its CommonJS build does not have.
const junit = createRequire(import.meta.url)('junit-report-builder') as Builder;

/** A JUnit report, with a suite for each version of a skill. */
export function junitXml(results: readonly CaseResult[]): string {
  const builder = junit.newBuilder();
  const suites = new Map<string, TestSuite>();
  for (const { skill, version, name, file, status, message = '', duration_ms } of results) {
    const title = writable(version ? `${skill}@${version}` : skill);
    const suite = suites.get(title) ?? builder.testSuite().name(title);
    suites.set(title, suite);
    const entry = suite
      .testCase()
      .className(title)
      .name(writable(name))
      .file(writable(file))
      .time(duration_ms / 1000);
    if (status === 'failed')
      entry.failure(writable(message).replace(/\n.*/s, '')).stacktrace(writable(message));
    if (status === 'skipped') entry.skipped().standardOutput(writable(message));
  }
  return builder.build();
}

/** XML has no way to write most control characters, or half of a surrogate pair. */
function writable(text: string): string {
  return text.replace(/(?![\t\n])[\p{Cc}\p{Cs}\uFFFE\uFFFF]/gu, '\uFFFD');
}
