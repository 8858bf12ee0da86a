import { resolve } from 'node:path';
import { messageOf, type Problem } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import { createYielder, type Yielder } from '../core/time-slice.ts';
import { MB } from '../core/units.ts';
import { parseWorkflow } from '../kinds/workflow/parse.ts';
import { closestMatch } from '../schema/values.ts';
import { casesIn, isExampleFile } from './cases.ts';
import { type Declaration, readDeclaration } from './declaration.ts';
import { Report, type Value } from './document.ts';
import { proseOf, text } from './fields.ts';
import {
  DEFINING_FILES,
  digestOf,
  type FileContents,
  HANDLER_FILES,
  type Listing,
  listSkillFolder,
  readContents,
  SkillFiles,
  VALIDATOR_FILES,
} from './folder.ts';
import { asId, guessIdentity, type Identity, idFromFolder, type RegistryFileEntry } from './identity.ts';
import { type Manifest, NO_PERMISSIONS, readInputSchema, readSchema, respell } from './manifest.ts';
import {
  type Example,
  type Implementation,
  SCRIPT_INPUT_SCHEMA,
  type Skill,
  type SkillSource,
  type SourceFile,
} from './skill.ts';

export interface LoadOptions {
  /** For a copy of a skill, whose folder's name no longer says what it is. */
  identity?: Identity;
  listed?: RegistryFileEntry;
  /** Takes the bytes that were read, and gives the skill its `snapshot`. Absent: the folder itself never changes. */
  saveSnapshot?: (digest: string, contents: FileContents, folder: string) => Promise<() => Promise<string>>;
}

/** `problems` are the skill's warnings; or, with no skill, its errors too, beside a guess at which it was. */
export type LoadResult =
  | { skill: Skill; problems: readonly Problem[] }
  | { skill?: undefined; problems: readonly Problem[]; id: string; version?: string };

export async function loadSkill(folder: string, options: LoadOptions = {}): Promise<LoadResult> {
  const pace = createYielder();
  return loadListing(await listSkillFolder(resolve(folder), { pace }), pace, options);
}

/** The definition, the digest and the snapshot all come from one reading of the files, so they cannot disagree. */
export async function loadListing(
  listing: Listing,
  pace: Yielder,
  options: LoadOptions,
): Promise<LoadResult> {
  const { folder } = listing;
  const report = new Report();
  const contents = await readContents(listing, report, pace);
  const files = new SkillFiles(folder, contents, report);
  const draft = report.failed ? undefined : defineAlone(files, options.listed);
  if (!draft || report.failed) {
    const { id, version } = options.identity ?? guessIdentity(files, options.listed);
    return { id, version, problems: report.problems.map((problem) => ({ ...problem, skill: id, version })) };
  }
  const { id, version } = options.identity ?? draft;
  const warnings = report.problems.map((problem) => ({ ...problem, skill: id, version }));
  const digest = await digestOf(contents, pace);
  const snapshot = options.saveSnapshot
    ? await options.saveSnapshot(digest, contents, folder)
    : unchanging(folder);
  const source = { ...draft.source, folder, files: [...contents.keys()], snapshot };
  return { skill: { ...draft, id, version, digest, source, warnings }, problems: warnings };
}

/** Whatever one skill's files set off, the others must load. */
function defineAlone(
  files: SkillFiles,
  listed: RegistryFileEntry | undefined,
): ReturnType<typeof defineSkill> {
  try {
    return defineSkill(files, listed);
  } catch (thrown) {
    return files.problem(
      'error',
      files.first(DEFINING_FILES) ?? '',
      `cannot be loaded: ${messageOf(thrown)}`,
    );
  }
}

function unchanging(folder: string): () => Promise<string> {
  return () => Promise.resolve(folder);
}

type Draft = Omit<Skill, 'digest' | 'source' | 'warnings'> & {
  source: Pick<SkillSource, 'manifest' | 'skillMdBody' | 'grantLine'>;
};

const DEFAULT_MEMORY_BYTES = 512 * MB;
const SUMMARY_LENGTH = 200;
const ANY_INPUT: JsonObject = { type: 'object' };
const NONE = [] as const;

/** What a skill's files say, with the defaults filled in. What is wrong with them goes to their report. */
export function defineSkill(files: SkillFiles, listed?: RegistryFileEntry): Draft | undefined {
  const declaration = readDeclaration(files);
  const implementation = declaration && chooseImplementation(files, declaration);
  if (!declaration || !implementation) return undefined;
  const { manifest, guide, file, top } = declaration;
  const id =
    manifest.id ??
    asId(manifest.name) ??
    asId(guide?.declared.name) ??
    listed?.id ??
    idFromFolder(files.folder);
  const description = manifest.description ?? '';
  const isScript = implementation.kind === 'script';
  // In a plain Agent Skill, files with these names belong to its scripts.
  const isPlain = isScript && !top;
  const validator = isPlain ? undefined : files.only(VALIDATOR_FILES);
  const inputSchema = readInputSchema(manifest) ?? (isScript ? SCRIPT_INPUT_SCHEMA : ANY_INPUT);
  const outputSchema = manifest.output_schema && readSchema(manifest.output_schema);
  if (listed?.version && manifest.version && listed.version !== manifest.version)
    top?.at('version').report('warning', `registry.json gives version ${listed.version}; this one counts`);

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
    examples: readExamples(manifest, { inputSchema, outputSchema, implementation }, files),
    parameterExamples: readParameterExamples(manifest, inputSchema),
    inputSchema,
    outputSchema,
    implementation,
    validator: validator === undefined ? undefined : sourceFile(validator),
    timeoutMs: manifest.timeout,
    mode: manifest.mode ?? 'sync',
    allowParallel: manifest.allow_parallel ?? true,
    concurrency: manifest.concurrency ?? 1,
    isolation: manifest.isolation ?? 'warm',
    memoryBytes: manifest.memory ?? DEFAULT_MEMORY_BYTES,
    idempotent: manifest.idempotent ?? false,
    retry: manifest.retry,
    internal: manifest.internal ?? false,
    record: manifest.record ?? true,
    dependencies: manifest.dependencies ?? NONE,
    permissions: manifest.permissions ?? NO_PERMISSIONS,
    config: isPlain ? {} : readConfig(files),
    source: {
      manifest: file,
      skillMdBody: guide?.body,
      grantLine: manifest.permissions && top && grantLines(top),
    },
  };
}

function grantLines(top: Value): SkillSource['grantLine'] {
  return (key) => top.at('permissions', key).line;
}

function readConfig(files: SkillFiles): JsonObject {
  const config = files.data('config.json');
  if (config && !isJsonObject(config.json)) config.mustBe('an object');
  return isJsonObject(config?.json) ? config.json : {};
}

function firstSentence(description: string): string {
  const [paragraph = ''] = description.slice(0, 4 * SUMMARY_LENGTH).split(/\n\s*\n|\n(?=\s*[-*] )/, 1);
  const text = paragraph.replace(/\s+/g, ' ').trim();
  const sentence = /^.*?(?:[。！？]|(?<!\b(?:e\.g|i\.e|vs|etc|[A-Z]))[.!?](?= |$))/.exec(text)?.[0] ?? text;
  if (sentence.length <= SUMMARY_LENGTH) return sentence;
  return `${[...sentence]
    .slice(0, SUMMARY_LENGTH - 1)
    .join('')
    .replace(/ \S{0,20}$/, '')}…`;
}

/** What does a skill's work: its code, its steps, a model with its prompt, its scripts, or a model with its description. */
export function chooseImplementation(
  files: SkillFiles,
  { manifest, guide, top, flow }: Declaration,
): Implementation | undefined {
  const handler = files.only(HANDLER_FILES);
  if (handler && flow)
    return flow.at('steps').report('error', `a skill has steps or code, and there is ${handler} too`);
  if (handler) return { kind: 'code', entry: sourceFile(handler) };
  if (flow) return readWorkflow(flow);
  // Served without its steps, it would hand a fixed flow to a model.
  const stepsKey = top?.keys.find((key) => closestMatch(key, ['steps']));
  const orphan = manifest.trigger_skill ?? (stepsKey === undefined ? undefined : top?.at(stepsKey));
  if (orphan) return orphan.report('error', 'a workflow needs a list of steps');

  const prompt = top && files.text('prompt.md')?.trim();
  if (prompt === '') return files.problem('error', 'prompt.md', 'the file is empty');
  const instructions = [manifest.instructions, prompt].filter(Boolean).join('\n\n');
  if (instructions) return { kind: 'model', instructions };
  if (guide) return { kind: 'script', instructions: guide.body };
  if (manifest.description) return { kind: 'model', instructions: manifest.description };
  return top?.report(
    'error',
    'nothing says what to do: add exec.ts, exec.js, exec.py, prompt.md, steps or a description',
  );
}

export function sourceFile(path: string): SourceFile {
  return { language: path.endsWith('.py') ? 'python' : 'node', path };
}

function readWorkflow(top: Value): Implementation | undefined {
  const raw = isJsonObject(top.json) ? top.json : {};
  const { workflow, findings } = parseWorkflow(raw, (path) => ({
    file: top.file,
    line: top.at(...path).line,
  }));
  for (const { path, severity, message } of findings) top.at(...path).report(severity, message);
  return workflow && { kind: 'workflow', workflow };
}

type Shape = Pick<Skill, 'inputSchema' | 'outputSchema' | 'implementation'>;

/** The manifest's examples; and, where a model does the work, those of `examples/` that show an answer. */
export function readExamples(manifest: Manifest, skill: Shape, files: SkillFiles): Example[] {
  const declared = (manifest.examples?.items ?? []).flatMap((item) => readExample(item, skill) ?? []);
  if (skill.implementation.kind !== 'model') return declared;
  const cases = [...files.contents.keys()].filter(isExampleFile).flatMap((path) => casesIn(files, path));
  const worked = cases.flatMap(({ input, thought, output }) =>
    input === undefined || output === undefined ? [] : [{ input, thought, output }],
  );
  return [...declared, ...worked];
}

export function readParameterExamples(
  { parameter_examples: given }: Manifest,
  inputSchema: JsonObject,
): Record<string, Json[]> {
  if (!given) return {};
  if (!isJsonObject(given.json)) given.mustBe('a mapping of arguments to lists of values');
  const properties = isJsonObject(inputSchema.properties) ? inputSchema.properties : {};
  if (Object.keys(properties).length > 0) given.checkKeys(Object.keys(properties));
  return Object.fromEntries(
    given.keys.map((key) => [key, given.at(key).items.map((item) => respell(item, properties[key]))]),
  );
}

function readExample(item: Value, { inputSchema, outputSchema }: Shape): Example | undefined {
  if (item.isAbsent) return undefined;
  if (!item.keys.includes('input'))
    return proseOf(item) ?? item.report('warning', 'an example with no input is ignored');
  item.checkKeys(['input', 'thought', 'output', 'name', 'description']);
  const [thought, output] = [item.at('thought'), item.at('output')];
  return {
    input: respell(item.at('input'), inputSchema) ?? {},
    ...(!thought.isAbsent && { thought: text.read(thought) }),
    ...(output.json !== undefined && { output: respell(output, outputSchema) }),
  };
}
