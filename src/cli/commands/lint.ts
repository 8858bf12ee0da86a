import type { Command } from 'commander';
import type { Flags } from '../../app/settings.ts';
import type { Finding } from '../../quality/lint.ts';
import { targetsToCheck } from '../../quality/targets.ts';
import { localCommand, withCatalog } from '../local.ts';
import { printJson } from '../output.ts';
import { placeOf, printLines } from '../report.ts';

export function lintCommand(): Command {
  return localCommand('lint')
    .description('hold skills to the acceptance checklist; exit 1 on an error')
    .argument('[refs...]', 'default: every version of every skill')
    .option('--strict', 'exit 1 on a warning too')
    .option('--json', 'print JSON')
    .action((refs: string[], flags: Flags & { strict?: boolean; json?: boolean }) =>
      withCatalog(flags, async ({ registry: { catalog } }) => {
        const { lint } = await import('../../quality/lint.ts');
        const targets = targetsToCheck(catalog, refs);
        const findings = await lint({ ...targets, catalog: catalog.view });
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

function printFinding({ file, line, severity, rule, message, fix }: Finding): void {
  printLines(`${placeOf(file, line)}: ${severity} [${rule}] ${message}\n  fix: ${fix}`);
}
