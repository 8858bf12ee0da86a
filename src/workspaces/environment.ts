import {
  copyFileSync,
  existsSync,
  linkSync,
  mkdirSync,
  readdirSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { builtFile, packageRoot } from '../core/files.ts';
import { forEachInSlices } from '../core/time-slice.ts';
import { BACKSTOP } from '../sandbox/confine/limits.ts';
import type { Runtime } from '../sandbox/dependencies/runtimes.ts';
import { isSystemPath } from '../sandbox/confine/system-paths.ts';
import { CALL_LIMITS } from '../sandbox/limits.ts';
import type { Program } from '../sandbox/program/program.ts';
import { baseTemplate, pythonEnv } from '../sandbox/program/python.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { publicFiles, type Skill } from '../skill/skill.ts';
import type { WorkspaceConfig } from './config.ts';
import { OUTPUT_RULES } from './limits.ts';

/** Folders of installed packages. A process cannot be given more of them later. */
export interface Packages {
  python: string[];
  node: string[];
}

type SandboxParts = Pick<Sandbox, 'runtimes' | 'runFolder'>;

const GUEST = builtFile('guest');
/** What all workspaces may read in their common parent folder. Node finds the last two by searching upwards. */
const SHARED = ['bin', 'python', 'node_modules', 'package.json'];
/** Where `npm install -g` puts packages, if code may read them anyway. Debian's npm uses /usr/local. */
const GLOBAL_NODE_PACKAGES = [join(process.execPath, '../../lib'), '/usr/local/lib']
  .map((folder) => join(folder, 'node_modules'))
  .filter(isSystemPath);
/** Installers then answer at once, instead of retrying for minutes. pip succeeds if the package is there. */
const OFFLINE_INSTALLERS = { npm_config_offline: 'true', PIP_NO_INDEX: '1', PIP_BREAK_SYSTEM_PACKAGES: '1' };

/**
 * What one workspace's process sees on disk:
 *
 *     workspaces/bin, python, node_modules   the `skill` command, the `skillhost` packages and Node's global ones
 *     workspaces/ID/files                    `$WORKSPACE`, the only writable part
 *     workspaces/ID/skills                   `$SKILLS_DIR`
 *     workspaces/ID/node_modules             links to the packages of the policy and the skills
 */
export class Environment {
  readonly files: string;
  readonly #sandbox: SandboxParts;
  readonly #folder: string;
  /** The digest of each skill in `$SKILLS_DIR`, by id. */
  readonly #linked = new Map<string, string>();

  constructor(id: string, sandbox: SandboxParts) {
    this.#sandbox = sandbox;
    this.#folder = join(sandbox.runFolder.path, 'workspaces', id);
    this.files = join(this.#folder, 'files');
  }

  /** Creates the folders, and returns the program that runs in them. */
  async create({ skill, sizeBytes }: WorkspaceConfig, packages: Packages): Promise<Program> {
    const { runtimes } = this.#sandbox;
    const [python, node] = await Promise.all([runtimes.base('python'), runtimes.base('node')]);
    const [folder, parent] = [this.#folder, dirname(this.#folder)];
    if (!existsSync(join(parent, 'package.json'))) writeSharedFiles(parent, python);
    for (const path of [folder, this.files, join(folder, 'skills')]) mkdirSync(path);
    for (const installed of packages.node) linkPackages(installed, join(folder, 'node_modules'));

    const commands = [
      ...packages.python.map((path) => `${path}/bin`),
      ...packages.node.map((path) => `${path}/.bin`),
    ];
    const { read, write, network, browser } = skill.permissions;
    const globals = join(GUEST, 'node/workspace-globals.js');
    const config = { ...OUTPUT_RULES, node: [node.command, '--import', globals, '--input-type=module'] };
    return {
      key: folder,
      skill,
      slots: 1,
      launch: {
        command: python.command,
        args: [join(GUEST, 'python/workspace.py')],
        env: {
          ...pythonEnv(python, [join(parent, 'python'), ...packages.python], true),
          PATH: [join(parent, 'bin'), python.env.PATH, ...commands].join(delimiter),
          OPENBLAS_NUM_THREADS: String(BACKSTOP.blasThreads),
          NODE_OPTIONS: '--disable-warning=MODULE_TYPELESS_PACKAGE_JSON',
          // For scripts in `$TMPDIR`, which is not below these.
          NODE_PATH: [folder, parent].map((each) => join(each, 'node_modules')).join(delimiter),
          ...(network !== true && OFFLINE_INSTALLERS),
          WORKSPACE: this.files,
          SKILLS_DIR: join(folder, 'skills'),
        },
        read: [GUEST, join(packageRoot, 'package.json'), folder].concat(
          SHARED.map((name) => join(parent, name)),
          python.read,
          packages.python,
          packages.node,
        ),
        granted: { read, write: [this.files, ...write] },
        sockets: network === true,
        unixSockets: browser ? 'browser' : 'inert',
        memoryBytes: skill.memoryBytes,
        fileBytes: Math.max(sizeBytes, CALL_LIMITS.folderBytes),
        template: baseTemplate(true),
      },
      setup: {
        codeDir: GUEST,
        entries: {},
        config: JSON.stringify(config),
        concurrency: 1,
        resultBytes: CALL_LIMITS.resultBytes,
        folderNames: 1,
      },
      offline: network !== true,
      missingFolders: [],
      mask: (text) => text,
    };
  }

  /** Makes `$SKILLS_DIR` hold exactly the public files of these skills. The process may be running. */
  async linkSkills(skills: readonly Skill[]): Promise<void> {
    const { runtimes, runFolder } = this.#sandbox;
    for (const [id, digest] of this.#linked) {
      if (skills.some((skill) => skill.id === id && skill.digest === digest)) continue;
      this.#discard(join(this.#folder, 'skills', id));
      this.#linked.delete(id);
    }
    for (const skill of skills.filter(({ id }) => !this.#linked.has(id))) {
      const [snapshot, { nodeModules }] = await Promise.all([
        skill.source.snapshot(),
        runtimes.for(skill, 'node'),
      ]);
      const target = join(this.#folder, 'skills', skill.id);
      // An earlier attempt may have failed halfway.
      await runFolder.remove(target);
      mkdirSync(target);
      await forEachInSlices(publicFiles(skill), (path) => linkFile(join(snapshot, path), join(target, path)));
      const ownPackages = join(target, 'node_modules');
      if (nodeModules && !existsSync(ownPackages)) symlinkSync(nodeModules, ownPackages);
      this.#linked.set(skill.id, skill.digest);
    }
  }

  /** Frees the path at once, so that the workspace's next process has the same one. */
  remove(): void {
    this.#discard(this.#folder);
  }

  #discard(path: string): void {
    const { runFolder } = this.#sandbox;
    const moved = runFolder.moveAside(path);
    if (moved) void runFolder.remove(moved);
  }
}

/** Only the packages themselves: their parent folder also holds a skill's installer settings, such as `.npmrc`. */
export async function packagesOf(skills: readonly Skill[], { runtimes }: SandboxParts): Promise<Packages> {
  const [python, node] = [new Set<string>(), new Set<string>()];
  for (const skill of skills) {
    const { PYTHONPATH } = (await runtimes.for(skill, 'python')).env;
    const { nodeModules } = await runtimes.for(skill, 'node');
    if (PYTHONPATH && existsSync(PYTHONPATH)) python.add(PYTHONPATH);
    if (nodeModules && existsSync(nodeModules)) node.add(nodeModules);
  }
  return { python: [...python], node: [...node] };
}

function writeSharedFiles(parent: string, python: Runtime): void {
  const write = (path: string, text: string, mode?: number): void => {
    mkdirSync(dirname(join(parent, path)), { recursive: true });
    writeFileSync(join(parent, path), text, { mode });
  };
  const interpreter = `'${python.command.replaceAll("'", `'\\''`)}'`;
  const command = (name: string, line: string): void =>
    write(`bin/${name}`, `#!/bin/sh\nexec ${line} "$@"\n`, 0o755);
  // Instructions for models use both names, and many systems have only one.
  for (const name of ['python', 'python3']) command(name, interpreter);
  for (const name of ['skill', 'chmod']) {
    const code = `import sys; sys.path[0] = sys.argv[1]; from skillhost._workspace.commands import ${name}; sys.exit(${name}(sys.argv[2:]))`;
    command(name, `${interpreter} -S -c '${code}' "\${0%/*}/../python"`);
  }
  write('node_modules/skillhost/package.json', '{"name":"skillhost","type":"module","exports":"./index.js"}');
  copyFileSync(join(GUEST, 'node/workspace-api.js'), join(parent, 'node_modules/skillhost/index.js'));
  for (const folder of GLOBAL_NODE_PACKAGES.filter(existsSync))
    linkPackages(folder, join(parent, 'node_modules'));
  mkdirSync(join(parent, 'python'), { recursive: true });
  if (!existsSync(join(parent, 'python/skillhost')))
    symlinkSync(join(GUEST, 'python/skillhost'), join(parent, 'python/skillhost'));
  write('package.json', '{}');
}

/** If two folders have the same package, the first one's is used. */
function linkPackages(source: string, target: string): void {
  mkdirSync(target, { recursive: true });
  const taken = new Set(readdirSync(target));
  for (const name of readdirSync(source)) {
    if (name.startsWith('@')) linkPackages(join(source, name), join(target, name));
    else if (!taken.has(name) && !name.startsWith('.')) symlinkSync(join(source, name), join(target, name));
  }
}

function linkFile(source: string, target: string): void {
  mkdirSync(dirname(target), { recursive: true });
  try {
    linkSync(source, target);
  } catch {
    // For example, the file system has no hard links.
    copyFileSync(source, target);
  }
}
