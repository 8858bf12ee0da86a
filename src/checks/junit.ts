import { createRequire } from 'node:module';
import type { Builder, TestSuite } from 'junit-report-builder';
import type { CaseResult } from './test.ts';

// The package's types declare a default export that its CommonJS build does not have.
const junit = createRequire(import.meta.url)('junit-report-builder') as Builder;

/** Builds a JUnit report with one suite per skill version. */
export function junitXml(results: readonly CaseResult[]): string {
  const builder = junit.newBuilder();
  const suites = new Map<string, TestSuite>();
  for (const { skill, version, name, file, status, message = '', duration_ms } of results) {
    const title = xmlSafe(version ? `${skill}@${version}` : skill);
    const suite = suites.get(title) ?? builder.testSuite().name(title);
    suites.set(title, suite);
    const entry = suite
      .testCase()
      .className(title)
      .name(xmlSafe(name))
      .file(xmlSafe(file))
      .time(duration_ms / 1000);
    if (status === 'failed')
      entry.failure(xmlSafe(message).replace(/\n.*/s, '')).stacktrace(xmlSafe(message));
    if (status === 'skipped') entry.skipped().standardOutput(xmlSafe(message));
  }
  return builder.build();
}

/** XML cannot represent most control characters or lone surrogates. */
function xmlSafe(text: string): string {
  return text.replace(/(?![\t\n])[\p{Cc}\p{Cs}\uFFFE\uFFFF]/gu, '\uFFFD');
}
