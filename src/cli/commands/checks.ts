import { mkdir, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { Command } from 'commander';
import type { Service } from '../../app/service.ts';
import type { Flags } from '../../app/settings.ts';
import type { Finding } from '../../checks/lint.ts';
import type { Check } from '../../checks/rules.ts';
import { requireTargets } from '../../checks/targets.ts';
import type { CaseResult, SelectionOptions } from '../../checks/test.ts';
import { messageOf } from '../../core/errors.ts';
import { HOUR_MS } from '../../core/units.ts';
import { localCommand, withCatalog, withService } from '../local.ts';
import { readSecrets, withSecrets } from '../options.ts';
import { formatLocation, print, printJson, printLines } from '../output.ts';

type LintFlags = Flags & { strict?: boolean; json?: boolean; static?: boolean; secrets?: string };

export function lintCommand(): Command {
  return withSecrets(localCommand('lint'))
    .description('check skills against the acceptance checklist; exit 1 on an error')
    .argument('[refs...]', 'default: every version of every skill')
    .option('--strict', 'also exit 1 on a warning')
    .option('--static', 'skip the rules that import a handler or contact an MCP server')
    .option('--json', 'print JSON')
    .action((refs: string[], flags: LintFlags) =>
      withLintChecks(flags, async ({ registry: { catalog } }, extraChecks) => {
        const { lint } = await import('../../checks/lint.ts');
        const targets = requireTargets(catalog, refs);
        const findings = await lint({ ...targets, catalog: catalog.view, extraChecks });
        const errors = findings.filter(({ severity }) => severity === 'error').length;
        const summary = { skills: targets.skills.length, errors, warnings: findings.length - errors };
        if (errors > 0 || (flags.strict && findings.length > 0)) process.exitCode = 1;
        if (flags.json) return printJson({ ...summary, findings });
        for (const finding of findings) printFinding(finding);
        printLines(
          findings.length === 0
            ? `${summary.skills} checked, all clean`
            : `${summary.skills} checked; errors: ${errors}, warnings: ${summary.warnings}`,
        );
      }),
    );
}

/** Where nothing can be confined, the rules that run code are skipped, and the others still apply. */
async function withLintChecks(
  flags: LintFlags,
  action: (service: Service, checks: Check[]) => Promise<void>,
): Promise<void> {
  const [{ signatureCheck }, { mcpToolsCheck }, { ConfinementUnavailableError }] = await Promise.all([
    import('../../checks/signatures.ts'),
    import('../../checks/mcp-tools.ts'),
    import('../../sandbox/confine/launcher.ts'),
  ]);
  const secrets = await readSecrets(flags.secrets);
  try {
    if (!flags.static)
      return await withService(flags, (service) =>
        action(service, [signatureCheck(service.sandbox), mcpToolsCheck(service, secrets)]),
      );
  } catch (error) {
    if (!(error instanceof ConfinementUnavailableError)) throw error;
    console.error(`Signatures and MCP servers are not checked without --sandbox off: ${error.reason}.`);
  }
  return withCatalog(flags, (service) => action(service, []));
}

function printFinding({ file, line, severity, rule, message, fix }: Finding): void {
  printLines(`${formatLocation(file, line)}: ${severity} [${rule}] ${message}\n  fix: ${fix}`);
}

type TestFlags = Flags & { json?: boolean; junit?: string | true; selection?: boolean; watch?: boolean };

const STATUS_LABELS = { passed: 'pass', failed: 'FAIL', skipped: 'skip' } as const;

export function testCommand(): Command {
  return localCommand('test')
    .description("run the skills' test cases; exit 1 if one fails")
    .argument('[refs...]', 'default: every version of every skill')
    .option(
      '--selection',
      "also ask the model to pick the skill and fill its arguments from each case's request",
    )
    .option('--watch', 'run the tests again whenever a skill changes')
    .option('--junit [file]', 'write a JUnit report to the file, or to standard output')
    .option('--json', 'print JSON')
    .action((refs: string[], flags: TestFlags) =>
      withService(
        flags,
        (service) => {
          // A failing case shows the stack with what the skill printed.
          service.pipeline.observe(({ request, failure }) => {
            if (failure?.detail)
              request.call.onEvent?.({ type: 'log', level: 'error', message: failure.detail });
          });
          return (flags.watch ? watchTests : runTests)(service, refs, flags);
        },
        { watch: flags.watch },
      ),
    );
}

/** Runs until it is interrupted. Changes during a run cause one more run. */
async function watchTests(service: Service, refs: string[], flags: TestFlags): Promise<void> {
  let wake = (): void => {};
  let stopped = false;
  service.folders.onChange(() => wake());
  for (const signal of ['SIGINT', 'SIGTERM'])
    process.once(signal, () => {
      stopped = true;
      wake();
    });
  // File watches do not keep the process alive.
  const keepAlive = setInterval(() => {}, HOUR_MS);
  while (!stopped) {
    const changed = new Promise<void>((resolve) => (wake = resolve));
    process.exitCode = 0;
    await runTests(service, refs, flags).catch((error: unknown) => console.error(messageOf(error)));
    console.error('Waiting for changes. Press Ctrl-C to stop.\n');
    await changed;
  }
  clearInterval(keepAlive);
}

async function runTests(
  { registry, pipeline, router, model }: Service,
  refs: string[],
  flags: TestFlags,
): Promise<void> {
  const { runCases } = await import('../../checks/test.ts');
  const { catalog } = registry;
  const targets = requireTargets(catalog, refs);
  const humanReadable = !flags.json && flags.junit !== true;
  const results = await runCases({
    ...targets,
    catalog: catalog.view,
    invoke: (request) => pipeline.invoke(request),
    router,
    modelConfigured: model.configured,
    selection: flags.selection ? await selectionOptions(model) : undefined,
    onResult: humanReadable ? progressPrinter(targets.skills.length) : undefined,
  });
  const count = (status: CaseResult['status']): number =>
    results.filter((each) => each.status === status).length;
  const totals = { passed: count('passed'), failed: count('failed'), skipped: count('skipped') };
  const selection = flags.selection ? selectionTotals(results) : undefined;
  if (totals.failed > 0) process.exitCode = 1;
  if (flags.junit) await writeJunit(results, flags.junit);
  if (flags.json) printJson({ ...totals, selection, results });
  if (!humanReadable) return;
  if (selection?.asked)
    print(
      `\nOf ${selection.asked} requests, the model picked the skill for ${selection.picked} and also filled its arguments for ${selection.filled}.`,
    );
  print(`\n${totals.passed} passed, ${totals.failed} failed, ${totals.skipped} skipped`);
}

function progressPrinter(skillCount: number): (result: CaseResult, skillNumber: number) => void {
  let lastHeading: string | undefined;
  return ({ skill, version, name, file, line, status, message = '', duration_ms }, skillNumber) => {
    const heading = `${skillNumber ? `[${skillNumber}/${skillCount}] ` : ''}${skill}${version ? `@${version}` : ''}`;
    if (heading !== lastHeading) printLines((lastHeading = heading));
    printLines(
      `  ${STATUS_LABELS[status]}  ${name}${status === 'skipped' ? `: ${message}` : ` (${duration_ms} ms)`}`,
    );
    if (status === 'failed')
      printLines(`${formatLocation(file, line)}\n${message}`.replace(/^/gm, '        '));
  };
}

async function selectionOptions(model: Service['model']): Promise<SelectionOptions> {
  const [{ toolsFor }, { toolOf }] = await Promise.all([
    import('../../tools/providers.ts'),
    import('../../tools/definitions.ts'),
  ]);
  return { model, toolsOf: (skills) => toolsFor('openai', skills.map(toolOf), { strict: false }) };
}

function selectionTotals(results: CaseResult[]): { asked: number; picked: number; filled: number } {
  const asked = results.filter(({ picked }) => picked !== undefined);
  return {
    asked: asked.length,
    picked: asked.filter(({ picked, skill }) => picked === skill).length,
    filled: asked.filter(({ status }) => status === 'passed').length,
  };
}

async function writeJunit(results: CaseResult[], file: string | true): Promise<void> {
  const { junitXml } = await import('../../checks/junit.ts');
  if (file === true) return print(junitXml(results));
  await mkdir(dirname(file), { recursive: true });
  await writeFile(file, junitXml(results));
}
