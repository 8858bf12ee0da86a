/** Turns the command that starts an MCP server on the user's machine into one that works in a skill's sandbox. */
import { readdirSync } from 'node:fs';
import { basename, delimiter, dirname, join, posix, resolve } from 'node:path';
import validRange from 'semver/ranges/valid.js';
import { Failure } from '../core/errors.ts';
import { realPath, withTempFolder } from '../core/files.ts';
import { type JsonObject, stringifyJson } from '../core/json.ts';
import { isSystemPath } from '../sandbox/confine/system-paths.ts';
import { PYTHON_PACKAGES, Runtimes } from '../sandbox/dependencies/runtimes.ts';
import { objectOf } from '../schema/keywords.ts';
import { quote } from '../schema/values.ts';
import type { Language } from '../skill/skill.ts';
import { collectSources, type Files, isFile, packageJson, readJsonObject, SOURCE_FILE } from './sources.ts';
import { type ImportServices, withTrialSkill } from './trial.ts';

export interface ServerProgram {
  command: string[];
  /** For the skill's folder: the server's code, or the declaration of its package. */
  files: Files;
  /** Where a program that stays outside the folder is installed. */
  read: string[];
}

/** `script` is a file of the user's that has to be copied. If `command` names it, `at` says where. */
type Launch = ServerProgram & { script?: { file: string; at?: number } };

export async function toServerProgram(
  words: readonly string[],
  extraFiles: readonly string[],
  services: ImportServices,
): Promise<ServerProgram> {
  const { script, ...program } = await toLaunch(words, services);
  if (!script && extraFiles.length > 0)
    throw new Failure(
      'INVALID_PARAMS',
      '--copy is for a script of your own. Give a file to a program with --read.',
    );
  if (!script) return program;
  const { entry, code, declarations } = await collectSources(script.file, extraFiles);
  const command = program.command.map((word, index) => (index === script.at ? entry : word));
  return { ...program, command, files: { ...declarations, ...code } };
}

async function toLaunch(words: readonly string[], services: ImportServices): Promise<Launch> {
  const [program = '', ...args] = words;
  const name = basename(program);
  if (name === 'npx') return fromNpx(args, services);
  if (name === 'uvx') return fromUvx(args, services);
  if (/^(?:node|tsx|ts-node)$/.test(name)) return fromInterpreter('node', args);
  const path = findProgram(program, services.env);
  const environment = dirname(dirname(path));
  const isInVenv = isFile(join(environment, 'pyvenv.cfg'));
  if (/^(?:python[\d.]*|sh|bash)$/.test(name) && !isInVenv)
    return fromInterpreter(name.replace(/^python.*/, 'python3'), args);
  if (SOURCE_FILE.test(realPath(path)))
    return fromInterpreter(path.endsWith('.py') ? 'python3' : 'node', [realPath(path), ...args]);
  const installed = isInVenv
    ? [environment, dirname(dirname(realPath(join(environment, 'bin/python'))))]
    : [];
  const read = [...installed, realPath(path)].filter((each) => !isSystemPath(join(each, 'lib')));
  if (!name.startsWith('python')) return { command: [path, ...withAbsolutePaths(args)], files: {}, read };
  return { ...fromInterpreter(path, args), read };
}

/** A script of the user's is copied. One that belongs to an installed package runs where it is. */
function fromInterpreter(interpreter: string, args: readonly string[]): Launch {
  const at = args.findIndex((arg) => !arg.startsWith('-'));
  const [script = '', options, rest] = [args[at], args.slice(0, at), withAbsolutePaths(args.slice(at + 1))];
  const launch = { command: [interpreter, ...withAbsolutePaths(args)], files: {}, read: [] };
  if (options.at(-1) === '-m') {
    const file = ['.py', '/__main__.py'].map((end) => script.replaceAll('.', '/') + end).find(isFile);
    return { ...launch, script: file === undefined ? undefined : { file } };
  }
  if (!isFile(script) && !SOURCE_FILE.test(script)) return launch;
  const packages = /^.*?\/node_modules(?=\/)/.exec(realPath(script))?.[0];
  if (packages)
    return { command: [interpreter, ...options, realPath(script), ...rest], files: {}, read: [packages] };
  return { ...launch, script: { file: script, at: at + 1 } };
}

function findProgram(program: string, env: NodeJS.ProcessEnv): string {
  const folders = program.includes('/') ? ['.'] : (env.PATH ?? '').split(delimiter);
  const path = folders.map((folder) => resolve(folder, program)).find(isFile);
  if (path === undefined && /^(?:python3?|sh|bash)$/.test(program)) return join('/usr/bin', program);
  if (path !== undefined) return path;
  const hint = program.includes(' ') ? ' Do not put quotes around the whole command.' : '';
  throw new Failure('INVALID_PARAMS', `The program ${quote(program)} was not found.${hint}`);
}

/** The server will run in another folder. */
function withAbsolutePaths(args: readonly string[]): string[] {
  return args.map((arg) => (/^\.\.?(?:\/|$)/.test(arg) ? resolve(arg) : arg));
}

async function fromNpx(words: readonly string[], services: ImportServices): Promise<Launch> {
  const { values, target, args } = parseLauncher(
    'npx',
    words,
    /^(?:-p|--package)$/,
    /^(?:-y|--yes|-q|--quiet|--silent)$/,
  );
  if (/^(?:tsx|ts-node)(?:@|$)/.test(target)) return fromInterpreter('node', args);
  const specs = withAbsolutePaths(values.length > 0 ? values.map(({ value }) => value) : [target]);
  return withPackages('node', { manifest: { dependencies: specs }, files: {} }, services, (folder) => {
    const requested = objectOf(readJsonObject(join(folder, 'package.json')).dependencies);
    const packages = Object.keys(requested).map((name) => ({
      ...(readJsonObject(join(folder, 'node_modules', name, 'package.json')) as Partial<NpmPackage>),
      name,
    }));
    const programs = packages.flatMap(({ name, bin = {} }) =>
      Object.entries(typeof bin === 'string' ? { [basename(name)]: bin } : bin).map(([command, file]) => ({
        isChosen: command === (values.length > 0 ? target : basename(name)),
        file: posix.join('node_modules', name, file),
      })),
    );
    const isOnly = values.length === 0 && new Set(programs.map(({ file }) => file)).size === 1;
    const program = programs.find(({ isChosen }) => isChosen || isOnly);
    if (!program)
      throw new Failure('INVALID_PARAMS', `${target} does not name one program. Use: npx -p PACKAGE PROGRAM`);
    const pinned = packages.map(({ name, version }) => {
      const range = requested[name] as string;
      if (range.startsWith('file:')) return [name, `file:${resolve(folder, range.slice(5))}`];
      return [name, validRange(range) ? version : range];
    });
    const dependencies = Object.fromEntries(pinned) as JsonObject;
    const files = { 'package.json': packageJson(dependencies), ...lockFile(folder, dependencies) };
    return { command: ['node', program.file, ...withAbsolutePaths(args)], files, read: [] };
  });
}

interface NpmPackage {
  version: string;
  bin: string | Record<string, string>;
}

/** Pins the indirect dependencies too. It names no registry, so each machine uses its own. */
function lockFile(folder: string, dependencies: JsonObject): Files {
  const lock = readJsonObject(join(folder, 'package-lock.json'));
  const packages = objectOf(lock.packages);
  for (const entry of Object.values(packages).map(objectOf)) {
    // A local archive is recorded by its path from the temporary folder.
    if (typeof entry.resolved === 'string' && entry.resolved.startsWith('file:')) return {};
    if (typeof entry.resolved === 'string' && entry.resolved.includes('/-/')) delete entry.resolved;
  }
  const portable = { lockfileVersion: lock.lockfileVersion, packages: { ...packages, '': { dependencies } } };
  return lock.packages ? { 'package-lock.json': `${stringifyJson(portable, 2)}\n` } : {};
}

async function fromUvx(words: readonly string[], services: ImportServices): Promise<ServerProgram> {
  const { values, target, args } = parseLauncher(
    'uvx',
    words,
    /^(?:--from|--with|-w)$/,
    /^(?:-q|--quiet|--refresh|--isolated)$/,
  );
  const from = values.find(({ option }) => option === '--from')?.value ?? target;
  const others = values.filter(({ option }) => option !== '--from').map(({ value }) => value);
  const requested = withAbsolutePaths([from, ...others]).map((spec) =>
    spec.replace(/@latest$/, '').replace(/^([\w.[\],-]+)@(?=\d)/, '$1=='),
  );
  const files = { 'requirements.txt': requested.join('\n') };
  return withPackages('python', { manifest: {}, files }, services, (folder) => {
    const packages = join(folder, PYTHON_PACKAGES);
    const pinned = readdirSync(packages).flatMap((name) => {
      const [, project, version] = /^(.+)-([^-]+)\.dist-info$/.exec(name) ?? [];
      if (!project) return [];
      const { url } = readJsonObject(join(packages, name, 'direct_url.json'));
      return typeof url === 'string' ? `${project} @ ${url}` : `${project}==${version}`;
    });
    const command = [/^[\w.-]*/.exec(target)![0], ...withAbsolutePaths(args)];
    return { command, files: { 'requirements.txt': `${pinned.sort().join('\n')}\n` }, read: [] };
  });
}

/** Splits the words after `npx` or `uvx` into its own options, the package or program, and that program's arguments. */
function parseLauncher(
  launcher: string,
  words: readonly string[],
  takesValue: RegExp,
  isIgnored: RegExp,
): { values: { option: string; value: string }[]; target: string; args: string[] } {
  const rest = [...words];
  const values = [];
  while (rest[0]?.startsWith('-')) {
    const [, option = '', inline] = /^([^=]*)(?:=(.*))?$/s.exec(rest.shift()!)!;
    if (option === '--') break;
    if (takesValue.test(option)) values.push({ option, value: inline ?? rest.shift() ?? '' });
    else if (!isIgnored.test(option))
      throw new Failure(
        'INVALID_PARAMS',
        `The ${launcher} option ${option} cannot be imported. Leave it out.`,
      );
  }
  const [target, ...args] = rest;
  if (!target) throw new Failure('INVALID_PARAMS', `${launcher} needs the name of a package.`);
  return { values, target, args };
}

/** Installs into a temporary data folder, because an environment that exists is never updated to a newer release. */
function withPackages(
  language: Language,
  { manifest, files }: { manifest: JsonObject; files: Files },
  services: ImportServices,
  read: (environment: string) => ServerProgram,
): Promise<ServerProgram> {
  const handler = language === 'node' ? 'exec.js' : 'exec.py';
  return withTempFolder((dataDir) => {
    const temporary = { ...services, dataDir };
    return withTrialSkill(
      { manifest: { id: 'import', ...manifest }, files: { ...files, [handler]: '' } },
      temporary,
      async (skill) => read((await new Runtimes(temporary).environmentOf(skill, language))!.folder),
    );
  });
}
