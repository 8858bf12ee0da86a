import { resolve } from 'node:path';
import { messageOf, type Problem } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import { createYielder, type Yielder } from '../core/time-slice.ts';
import { MB } from '../core/units.ts';
import { headOf } from '../schema/values.ts';
import { noRules, onlyRule } from './approval.ts';
import { casesIn, isExampleFile } from './cases.ts';
import { readDeclaration, type Declaration } from './declaration.ts';
import { Report, type Value } from './document.ts';
import { proseOf, text, type Fields } from './fields.ts';
import {
  DEFINING_FILES,
  digestOf,
  listSkillFolder,
  readContents,
  SkillFiles,
  VALIDATOR_FILES,
  type FileContents,
  type Listing,
} from './folder.ts';
import { asId, guessIdentity, idFromFolder, type Identity, type RegistryFileEntry } from './identity.ts';
import { importedFiles } from './imports.ts';
import { includePaths, listIncludes, withIncluded, type ListIncludable } from './include.ts';
import {
  manifestField,
  NO_PERMISSIONS,
  readAsSchemaType,
  readInputSchema,
  readSchema,
  type Manifest,
} from './manifest.ts';
import {
  hasOnlyDescription,
  toSourceFile,
  type Example,
  type Implementation,
  type KindTraits,
  type Skill,
  type SkillSource,
} from './skill.ts';

export interface LoadOptions {
  /** The kinds that a skill can have. */
  kinds: readonly KindLoader[];
  /** Overrides the id and version. Used for a stored copy, whose folder name does not identify the skill. */
  identity?: Identity;
  listed?: RegistryFileEntry;
  /** Replaces the YAML parser, for example with a cached one. */
  parseYaml?: SkillFiles['parseYaml'];
  /** Awaited before the folder is read. */
  beforeLoad?: (listing: Listing) => Promise<void>;
  /** Finds the folders in `include`. Omit it for a stored copy, which already contains them. */
  listIncludable?: ListIncludable;
  /** Stores the bytes that were read and returns the skill's `snapshot` function. Omit it if the folder is immutable. */
  saveSnapshot?: (digest: string, contents: FileContents, origin: Origin) => Promise<() => Promise<string>>;
}

/** The folders that a skill's files were read from. */
export interface Origin {
  folder: string;
  included: readonly string[];
}

/** The part of `SkillKind` that the loader uses. */
export interface KindLoader<I extends Implementation = Implementation> extends KindTraits<I> {
  /** The manifest keys that this kind adds. */
  readonly fields?: Fields;
  /** The input schema of a skill that declares none. Defaults to any object. */
  readonly defaultInputSchema?: JsonObject;
  /** The kind applies only if no regular kind does. Two regular kinds in one folder are a load error. */
  readonly isFallback?: boolean;
  /** Returns what in the folder selects this kind, or undefined. It must not report problems. */
  detect(declaration: Declaration, files: SkillFiles): KindMarker | undefined;
  /** Reports problems through `files` or the declaration's values, and may return undefined after an error. */
  parse(declaration: Declaration, files: SkillFiles): I | undefined;
  /** If one folder gives several skills: the declaration of each. `parse` is then called for each of them too. */
  members?(declaration: Declaration, files: SkillFiles): Declaration[];
}

export interface KindMarker {
  /** Names the key or file in the error for a folder that matches two kinds. */
  label: string;
  /** Where that error is reported. */
  at?: Value;
}

/** On success, `problems` has the warnings. On failure it has the errors too, and `id` and `version` are a best guess. */
export type LoadResult =
  | { skill: Skill; problems: readonly Problem[] }
  | { skill?: undefined; problems: readonly Problem[]; id: string; version?: string };

export async function loadSkill(folder: string, options: LoadOptions): Promise<LoadResult> {
  const yieldIfDue = createYielder();
  return loadListing(await listSkillFolder(resolve(folder), { yieldIfDue }), yieldIfDue, options);
}

/** Reads the files only once, so that the definition, the digest and the snapshot always agree. */
export async function loadListing(
  listing: Listing,
  yieldIfDue: Yielder,
  options: LoadOptions,
): Promise<LoadResult> {
  const { folder } = listing;
  const report = new Report();
  await options.beforeLoad?.(listing);
  let contents = await readContents(listing, report, yieldIfDue);
  let files = new SkillFiles(folder, contents, report, options.parseYaml);
  const declaration = report.failed
    ? undefined
    : tryParse(files, () => readDeclaration(files, manifestField(options.kinds)));
  const include = declaration?.manifest.include;
  const included =
    include && options.listIncludable ? await listIncludes(include, files, options.listIncludable) : [];
  if (included.length > 0) {
    contents = await withIncluded(contents, included, report, yieldIfDue);
    files = new SkillFiles(folder, contents, report, options.parseYaml);
  }
  const draft = declaration && tryParse(files, () => parseFolder(declaration, files, options));
  if (!draft || report.failed) {
    const { id, version } = options.identity ?? guessIdentity(files, options.listed);
    return { id, version, problems: report.problems.map((problem) => ({ ...problem, skill: id, version })) };
  }
  const { id, version } = options.identity ?? draft;
  const warnings = report.problems.map((problem) => ({ ...problem, skill: id, version }));
  const digest = await digestOf(contents, yieldIfDue);
  const origin = { folder, included: included.map((each) => each.folder) };
  const snapshot = (await options.saveSnapshot?.(digest, contents, origin)) ?? folderAsSnapshot(folder);
  const source = { ...draft.source, folder, files: [...contents.keys()], snapshot };
  const members = draft.members?.map((member) => ({ ...member, digest, source, warnings: NONE }));
  return { skill: { ...draft, id, version, digest, source, warnings, members }, problems: warnings };
}

/** A separate function, so that the closure does not keep the file contents in memory. */
export function folderAsSnapshot(folder: string): () => Promise<string> {
  return () => Promise.resolve(folder);
}

type SkillDraft = Omit<Skill, 'digest' | 'source' | 'warnings' | 'members'> & {
  source: Pick<SkillSource, 'manifest' | 'skillMdBody' | 'grantLine' | 'includes'>;
};

export const DEFAULT_MEMORY_BYTES = 512 * MB;
const MAX_SUMMARY_LENGTH = 200;
const ANY_INPUT: JsonObject = { type: 'object' };
const NONE = [] as const;

/** An exception caused by one skill's files must not stop other skills from loading. */
function tryParse<T>(files: SkillFiles, parse: () => T): T | undefined {
  try {
    return parse();
  } catch (thrown) {
    return files.problem(
      'error',
      files.first(DEFINING_FILES) ?? '',
      `cannot be loaded: ${messageOf(thrown)}`,
    );
  }
}

/** A stored copy of a folder with members stands for only one of them. */
function parseFolder(
  declaration: Declaration,
  files: SkillFiles,
  options: LoadOptions,
): (SkillDraft & { members?: SkillDraft[] }) | undefined {
  const draft = parseSkill(declaration, files, options);
  const { identity, kinds } = options;
  const members = kinds
    .find((kind) => kind === draft?.kind)
    ?.members?.(declaration, files)
    .filter(({ manifest }) => !identity || manifest.id === identity.id)
    .flatMap((member) => parseSkill(member, files, options) ?? [])
    .map((member) => ({ ...member, groupId: draft!.id }));
  return draft && members ? (identity ? members[0] : { ...draft, members }) : draft;
}

/** Builds a skill from its files and applies the defaults. Problems go to `files.report`. */
function parseSkill(
  declaration: Declaration,
  files: SkillFiles,
  { kinds, listed }: LoadOptions,
): SkillDraft | undefined {
  const kind = selectKind(kinds, declaration, files);
  const implementation = kind?.parse(declaration, files);
  if (!kind || !implementation) return undefined;

  const { manifest, skillMd, file, root } = declaration;
  const id =
    manifest.id ??
    asId(manifest.name) ??
    asId(skillMd?.frontMatter.name) ??
    listed?.id ??
    idFromFolder(files.folder);
  const description = manifest.description ?? '';
  // In a plain Agent Skill, validator.* and config.json belong to the scripts, not to skillhost.
  const isPlainAgentSkill = kind.runsScripts && !root;
  const validator = isPlainAgentSkill ? undefined : files.only(VALIDATOR_FILES);
  const includes = manifest.include ? includePaths(manifest.include) : NONE;
  if (hasOnlyDescription({ kind, implementation, description }))
    rejectUnusedImplementation(files, includes, validator);
  const inputSchema = readInputSchema(manifest) ?? kind.defaultInputSchema ?? ANY_INPUT;
  const outputSchema = manifest.output_schema && readSchema(manifest.output_schema);
  if (listed?.version && manifest.version && listed.version !== manifest.version)
    root
      ?.at('version')
      .report('warning', `this version overrides version ${listed.version} in registry.json`);
  const examples = (manifest.examples?.items ?? []).flatMap(
    (item) => readExample(item, inputSchema, outputSchema) ?? [],
  );

  return {
    id,
    name: manifest.name || id,
    version: manifest.version ?? listed?.version ?? '0.0.0',
    description,
    summary: firstSentence(description),
    tags: manifest.tags ?? NONE,
    routingKeywords: [...new Set([...(manifest.routing_keywords ?? []), ...(listed?.routingKeywords ?? [])])],
    negativeKeywords: manifest.negative_keywords ?? NONE,
    exampleRequests: manifest.example_requests ?? NONE,
    examples: kind.needsModel ? [...examples, ...readExampleFiles(files)] : examples,
    parameterExamples: readParameterExamples(manifest, inputSchema),
    inputSchema,
    outputSchema,
    kind,
    implementation,
    validator: validator === undefined ? undefined : toSourceFile(validator),
    timeoutMs: manifest.timeout,
    mode: manifest.mode ?? 'sync',
    allowParallel: manifest.allow_parallel ?? true,
    concurrency: manifest.concurrency ?? 1,
    isolation: manifest.isolation ?? 'warm',
    memoryBytes: manifest.memory ?? DEFAULT_MEMORY_BYTES,
    idempotent: manifest.idempotent ?? false,
    readOnly: manifest.read_only ?? false,
    retry: manifest.retry,
    approvals: manifest.approval ? onlyRule(manifest.approval) : noRules,
    internal: manifest.internal ?? false,
    record: manifest.record ?? true,
    dependencies: manifest.dependencies ?? NONE,
    permissions: manifest.permissions ?? NO_PERMISSIONS,
    config: isPlainAgentSkill ? {} : readConfig(files),
    source: {
      manifest: file,
      includes,
      skillMdBody: skillMd?.body,
      grantLine: manifest.permissions && root && grantLineLookup(root),
    },
  };
}

function selectKind(
  kinds: readonly KindLoader[],
  declaration: Declaration,
  files: SkillFiles,
): KindLoader | undefined {
  const matches = kinds.flatMap((kind) => {
    const marker = kind.detect(declaration, files);
    return marker ? [{ kind, ...marker }] : [];
  });
  const [first, second] = matches.filter(({ kind }) => !kind.isFallback);
  if (first && second) {
    const at = first.at ?? second.at ?? declaration.root;
    return at?.report('error', `a skill can have ${first.label} or ${second.label}, but not both`);
  }
  return (
    (first ?? matches[0])?.kind ??
    declaration.root?.report(
      'error',
      'the skill has no implementation: add exec.ts, exec.js, exec.py, prompt.md, steps, http or a description',
    )
  );
}

const CODE_FILE =
  /\.(?:py|ipynb|[cm]?[jt]sx?|sh|bash|ps1|rb|php|pl|r|lua|go|rs|java|kt|cs|c|cpp|swift|wasm)(?:\.txt)?$|^exec\b/i;
const PROMPT_OR_STEPS = /^(?:(?:system[-_])?prompt|instructions|workflow|steps)\.[^/]+$/i;
const SUPPORTING_FILE = /^(?:tests?|examples)\/|(?:^|\/)(?:\.|test_)|[._]test\.\w+$/;

/** With its code or prompt under the wrong name, a skill would be a model that invents the answers. */
function rejectUnusedImplementation(
  files: SkillFiles,
  includes: readonly string[],
  validator: string | undefined,
): void {
  const layout = { files: [...files.contents.keys()], includes };
  const used = new Set(validator === undefined ? [] : [validator]);
  for (const path of used)
    for (const next of importedFiles(layout, path, String(files.contents.get(path)))) used.add(next);
  const unused = layout.files
    .filter((path) => !used.has(path) && !SUPPORTING_FILE.test(path))
    .sort((a, b) => Number(a.includes('/')) - Number(b.includes('/')))
    .find((path) => CODE_FILE.test(path) || PROMPT_OR_STEPS.test(path));
  if (unused === undefined) return;
  const names =
    'exec.py, exec.ts or exec.js for a handler, workflow.yaml for steps, or prompt.md for a prompt';
  files.problem(
    'error',
    unused,
    `${unused} is not used, so a model would invent the answers; name the file ${names}`,
  );
}

function readExample(
  item: Value,
  inputSchema: JsonObject,
  outputSchema: JsonObject | undefined,
): Example | undefined {
  if (item.isAbsent) return undefined;
  if (!item.keys.includes('input'))
    return proseOf(item) ?? item.report('warning', 'an example with no input is ignored');
  item.checkKeys(['input', 'thought', 'output', 'name', 'description']);
  const [thought, output] = [item.at('thought'), item.at('output')];
  return {
    input: readAsSchemaType(item.at('input'), inputSchema) ?? {},
    ...(!thought.isAbsent && { thought: text.read(thought) }),
    ...(output.json !== undefined && { output: readAsSchemaType(output, outputSchema) }),
  };
}

/** The cases in `examples/` that have both an input and an output. */
function readExampleFiles(files: SkillFiles): Example[] {
  const cases = [...files.contents.keys()].filter(isExampleFile).flatMap((path) => casesIn(files, path));
  return cases.flatMap(({ input, thought, output }) =>
    input === undefined || output === undefined ? [] : [{ input, thought, output }],
  );
}

function readParameterExamples(
  { parameter_examples: value }: Manifest,
  inputSchema: JsonObject,
): Record<string, Json[]> {
  if (!value) return {};
  if (!isJsonObject(value.json)) value.mustBe('a mapping of arguments to lists of values');
  const properties = isJsonObject(inputSchema.properties) ? inputSchema.properties : {};
  if (Object.keys(properties).length > 0) value.checkKeys(Object.keys(properties));
  return Object.fromEntries(
    value.keys.map((key) => [
      key,
      value.at(key).items.map((item) => readAsSchemaType(item, properties[key])),
    ]),
  );
}

function grantLineLookup(root: Value): SkillSource['grantLine'] {
  return (key) => root.at('permissions', key).line;
}

function readConfig(files: SkillFiles): JsonObject {
  const config = files.data('config.json');
  if (config && !isJsonObject(config.json)) config.mustBe('an object');
  return isJsonObject(config?.json) ? config.json : {};
}

function firstSentence(description: string): string {
  const [paragraph = ''] = headOf(description, 4 * MAX_SUMMARY_LENGTH).split(/\n\s*\n|\n(?=\s*[-*] )/, 1);
  const line = paragraph.replace(/\s+/g, ' ').trim();
  const sentence = /^.*?(?:[。！？]|(?<!\b(?:e\.g|i\.e|vs|etc|[A-Z]))[.!?](?= |$))/.exec(line)?.[0] ?? line;
  if (sentence.length <= MAX_SUMMARY_LENGTH) return sentence;
  const truncated = [...sentence].slice(0, MAX_SUMMARY_LENGTH - 1).join('');
  return `${truncated.replace(/ \S{0,20}$/, '')}…`;
}
