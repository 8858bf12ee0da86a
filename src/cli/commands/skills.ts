import { existsSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { type Command, InvalidArgumentError, Option } from 'commander';
import type { Service } from '../../app/service.ts';
import { type Flags, readSettings } from '../../app/settings.ts';
import { withFileVariables } from '../../auth/variables.ts';
import { listSkills } from '../../catalog/describe.ts';
import { findTargets } from '../../checks/targets.ts';
import { LOCAL_CALLER } from '../../core/call.ts';
import { Failure } from '../../core/errors.ts';
import { idOf } from '../../core/ref.ts';
import type { Installation, InstallOptions } from '../../sandbox/dependencies/install.ts';
import type { Skill } from '../../skill/skill.ts';
import { localCommand, withCatalog, withService } from '../local.ts';
import { readAttachments, readSecrets, runArguments, type RunOptions, withRunOptions } from '../options.ts';
import { formatLocation, print, printJson, printLines, printTable, showLoadErrors } from '../output.ts';
import type { StarterLanguage } from '../starters.ts';

const LANGUAGES: StarterLanguage[] = ['ts', 'js', 'python', 'prompt', 'workflow'];

export function newCommand(): Command {
  return localCommand('new')
    .description('create a working starter skill with test cases')
    .argument('<id>', "the skill's id, also used as its folder name")
    .addOption(
      new Option('--lang <language>', 'how the skill is implemented').choices(LANGUAGES).default('ts'),
    )
    .option('--json', 'print JSON')
    .action(async (id: string, flags: Flags & { lang: StarterLanguage; json?: boolean }) => {
      const [{ ID_PATTERN }, { starterFiles }] = await Promise.all([
        import('../../skill/identity.ts'),
        import('../starters.ts'),
      ]);
      if (!ID_PATTERN.test(id))
        throw new Failure('INVALID_PARAMS', 'An id is 1 to 64 letters, digits, _ or -.');
      const [root = '.'] = readSettings(flags, process.env).skills;
      const folder = join(root, id);
      if (existsSync(folder)) throw new Failure('CONFLICT', `${formatLocation(folder)} already exists.`);

      const files = starterFiles(id, flags.lang, folder);
      for (const [path, text] of Object.entries(files)) {
        await mkdir(dirname(join(folder, path)), { recursive: true });
        await writeFile(join(folder, path), text, { flag: 'wx' });
      }
      if (existsSync(join(root, 'registry.json')))
        console.error(
          `${formatLocation(join(root, 'registry.json'))} lists the skills to load: add {"path": "${id}"} to it.`,
        );
      if (flags.json) return printJson({ id, folder, files: Object.keys(files) });
      for (const path of Object.keys(files)) print(`created ${formatLocation(join(folder, path))}`);
      print(
        `Try it: skillhost test ${id}${flags.skills ? ` --skills ${JSON.stringify(formatLocation(root))}` : ''}`,
      );
    });
}

export function listCommand(): Command {
  return localCommand('list')
    .description('list the skills, and report those that fail to load')
    .option('--tag <tag>', 'only skills with this tag')
    .option('--json', 'print JSON')
    .action((flags: Flags & { tag?: string; json?: boolean }) =>
      withCatalog(flags, ({ registry }) => {
        const { skills } = listSkills(registry.viewFor(LOCAL_CALLER), { tag: flags.tag, limit: Infinity });
        const problems = showLoadErrors(registry.problems);
        if (flags.json) printJson({ skills, problems });
        else if (skills.length === 0) console.error('No skills found. Create one with "skillhost new ID".');
        else printTable(skills.map(({ id, version, summary }) => [id, version, summary]));
      }),
    );
}

export function describeCommand(): Command {
  return localCommand('describe')
    .description("show a skill's full definition")
    .argument('<ref>', 'id, id@1.2.0 or id@RANGE')
    .option('--json', 'print JSON')
    .action((ref: string, flags: Flags & { json?: boolean }) =>
      withCatalog(flags, async ({ registry }) => {
        const { describeSkill } = await import('../../catalog/describe.ts');
        const view = registry.viewFor(LOCAL_CALLER);
        showLoadErrors(registry.problems.filter(({ skill }) => skill === idOf(ref)));
        const definition = describeSkill(view, view.resolve(ref));
        if (flags.json) return printJson(definition);
        const { stringify } = await import('yaml');
        print(stringify(definition, { aliasDuplicateObjects: false }).trimEnd());
      }),
    );
}

function parsePort(text: string): number {
  if (!/^\d+$/.test(text) || +text > 65_535) throw new InvalidArgumentError('It must be a port number.');
  return +text;
}

export function runCommand(): Command {
  return withRunOptions(localCommand('run'))
    .description('call a skill once without a server, and print the result')
    .option('--inspect [port]', "run the handler under Node's debugger (port 9229) or pdb", parsePort)
    .option('--json', 'has no effect: the result is always JSON')
    .action(async (ref: string, words: string[], flags: Flags & RunOptions & { inspect?: number | true }) => {
      const received = await runArguments(flags.input, words);
      const files = await readAttachments(flags.attach);
      const secrets = await readSecrets(flags.secrets, flags.secret);
      await withService(flags, async (service) => {
        service.pipeline.observe(({ failure }) => void (failure?.detail && console.error(failure.detail)));
        const { forDebugging, runWithApprovals } = await import('../run.ts');
        const target = flags.inspect === undefined ? ref : forDebugging(service, ref, flags.inspect);
        const outcome = await runWithApprovals(
          service,
          { target, arguments: received, files },
          { context: flags.context, secrets },
        );
        printJson(outcome);
        if (outcome.version === undefined) showLoadErrors(service.registry.problems);
        if (!outcome.success) process.exitCode = 1;
        else if (outcome.files && flags.saveTo) await saveFiles(service, outcome.id, flags.saveTo);
      });
    });
}

async function saveFiles({ outputFiles }: Service, id: string, folder: string): Promise<void> {
  for (const { path, content } of await outputFiles.load(id, LOCAL_CALLER)) {
    await mkdir(dirname(join(folder, path)), { recursive: true });
    await writeFile(join(folder, path), content);
  }
}

type InstallResult = { id: string; version: string } & (Installation | { status: 'failed'; message: string });

export function depsCommand(): Command {
  return localCommand('deps')
    .description('install the packages that skills declare; exit 1 if any install fails')
    .argument('[refs...]', 'default: every version of every skill')
    .option('--json', 'print JSON')
    .action((refs: string[], flags: Flags & { json?: boolean }) =>
      withCatalog(flags, async ({ registry, policy }) => {
        const { skills, problems } = findTargets(registry.catalog, refs);
        const errors = showLoadErrors(problems);
        const rows: InstallResult[] = [];
        for await (const row of installEach(skills, flags, policy.apply)) {
          rows.push(row);
          const outcome = row.status === 'failed' ? row.message : `${row.language} packages ${row.status}`;
          if (!flags.json) printLines(`${row.id}@${row.version}: ${outcome}`);
        }
        if (flags.json) printJson({ dependencies: rows });
        else if (rows.length === 0) printLines('No dependencies are declared.');
        const requestedSkillIsBroken = refs.length > 0 && errors.length > 0;
        if (requestedSkillIsBroken || rows.some(({ status }) => status === 'failed')) process.exitCode = 1;
      }),
    );
}

async function* installEach(
  skills: readonly Skill[],
  flags: Flags,
  admit: InstallOptions['admit'],
): AsyncGenerator<InstallResult> {
  const { installDependencies } = await import('../../sandbox/dependencies/install.ts');
  const { Runtimes } = await import('../../sandbox/dependencies/runtimes.ts');
  const { data, sandbox } = readSettings(flags, process.env);
  const options = { dataDir: data, env: withFileVariables(process.env), confine: sandbox === 'on', admit };
  const runtimes = new Runtimes(options);
  for (const skill of skills) {
    const { id, version } = skill;
    try {
      for (const installation of await installDependencies(skill, options, runtimes))
        yield { id, version, ...installation };
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      yield { id, version, status: 'failed', message: error.message };
    }
  }
}
