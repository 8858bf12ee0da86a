/** Writes the folders that an importer generates, and updates those of an earlier import. */
import { hash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import increment from 'semver/functions/inc.js';
import { inputBreaks, outputBreaks } from '../checks/breaking-changes.ts';
import { messageOf } from '../core/errors.ts';
import { replaceFile } from '../core/files.ts';
import { isJsonObject, type Json, type JsonObject, parseJson, stringifyJson } from '../core/json.ts';
import { SKILL_KINDS } from '../kinds/kinds.ts';
import { objectOf } from '../schema/keywords.ts';
import { normalizeSchema } from '../schema/normalize.ts';
import { decodeText } from '../skill/document.ts';
import { isIgnoredName } from '../skill/folder.ts';
import { asId, toVersion, withHashSuffix } from '../skill/identity.ts';
import { loadSkill } from '../skill/load.ts';
import { parseYaml, parseYamlDocument } from '../skill/yaml.ts';
import { describeChange, editYaml, isSame, mergeChanges, toYaml } from './merge.ts';

export interface GeneratedFolder {
  /** From `assignIds`. It is also the folder's name. */
  id: string;
  /** The keys of `skill.yaml`, without `id` and `version`. A folder of code that skills include has none. */
  manifest?: JsonObject;
  /** Further files, by relative path. The paths are trusted. */
  files?: Record<string, string | Buffer>;
}

export interface WriteOptions {
  out: string;
  /** Names what is imported, such as `openapi Petstore`. It is stored in each folder, so it must contain no secret. */
  source: string;
  /** The ids that the source has, but that are not written this time. They are not reported as removed. */
  omitted?: readonly string[];
  /** Where an edit conflicts with the source, the source wins. */
  force?: boolean;
  dryRun?: boolean;
  /** Why an update from one manifest to the other needs `force`, if it does. */
  objectionTo?: (before: JsonObject, after: JsonObject) => string | undefined;
  /** The schemas of the skills that one manifest defines, by name. By default the manifest itself has them. */
  schemasOf?: (
    manifest: JsonObject,
    read: (path: string) => string | Buffer | undefined,
  ) => Record<string, Schemas>;
}

export interface Schemas {
  input_schema?: Json;
  output_schema?: Json;
}

export interface ImportResult {
  id: string;
  /** `skipped` cannot be imported, `refused` would overwrite the author's work, and `removed` has left the source. */
  status: 'created' | 'updated' | 'unchanged' | 'skipped' | 'refused' | 'removed';
  version?: string;
  /** What changed, or the reason for the status. */
  details: string[];
  /** What the user should know or do. Many skills of one import have the same notes. */
  notes?: string[];
}

const MANIFEST = 'skill.yaml';
const RECORD = '.import.json';

/** What the last import generated. The author's edits are the differences between it and the folder. */
interface ImportRecord {
  source: string;
  manifest: JsonObject;
  /** SHA-256 by path. */
  files: Record<string, string>;
}

interface Plan extends Omit<ImportResult, 'id'> {
  manifest?: { value: JsonObject; text: string };
  /** The other files to write. `undefined` deletes one. */
  files?: Map<string, string | Buffer | undefined>;
}

/** A folder that would not load, or that conflicts with the author's edits, is left exactly as it is. */
export async function writeFolders(
  folders: Iterable<GeneratedFolder>,
  options: WriteOptions,
): Promise<ImportResult[]> {
  const results: ImportResult[] = [];
  for (const generated of folders) results.push(await writeFolder(generated, options));
  const known = new Set([...results.map(({ id }) => id), ...(options.omitted ?? [])]);
  for (const id of existsSync(options.out) ? readdirSync(options.out) : [])
    if (!known.has(id) && readRecord(join(options.out, id))?.source === options.source)
      results.push({ id, status: 'removed', details: ['The source no longer has it. Its folder was kept.'] });
  return results;
}

/** The generated manifest, with the edits that an update of its folder would keep. */
export function withEdits({ id, manifest = {} }: GeneratedFolder, out: string): JsonObject {
  const last = readRecord(join(out, id));
  if (!last) return manifest;
  try {
    const current = parseYaml(decodeText(readFileSync(join(out, id, MANIFEST)))).value;
    return mergeChanges(last.manifest, objectOf(current), { id, ...manifest }).merged;
  } catch {
    // The update reports it.
    return manifest;
  }
}

/** Turns names into distinct ids that are safe as folder names, also where the file system ignores case. */
export function assignIds(names: readonly string[]): string[] {
  const ids: string[] = [];
  const taken = new Set<string>();
  // Names that need no change go first, so that they keep their ids when a similar name is added.
  const rank = ([, name]: [number, string]): number => (asId(name) ? 0 : 1);
  for (const [index, name] of [...names.entries()].sort((a, b) => rank(a) - rank(b))) {
    const plain = name.replace(/[^\w-]/gu, '_');
    let id = asId(plain) && !isIgnoredName(plain) ? plain : withHashSuffix(plain, name);
    for (let count = 1; taken.has(id.toLowerCase()); count++) id = withHashSuffix(plain, `${name} ${count}`);
    taken.add(id.toLowerCase());
    ids[index] = id;
  }
  return ids;
}

async function writeFolder(generated: GeneratedFolder, options: WriteOptions): Promise<ImportResult> {
  const { id, files = {} } = generated;
  const folder = join(options.out, id);
  const record: ImportRecord = {
    source: options.source,
    // The round trip drops members that are undefined.
    manifest: parseJson(stringifyJson({ id, ...generated.manifest })) as JsonObject,
    files: Object.fromEntries(Object.entries(files).map(([path, content]) => [path, digestOf(content)])),
  };
  const plan = existsSync(folder)
    ? planUpdate(folder, record, generated, options)
    : planCreation(record, files);
  const { status, details } = plan;
  const { version, manifest } = generated.manifest ? plan : ({} as Partial<Plan>);
  const errors = manifest ? await loadErrors(manifest, files) : [];
  if (errors.length > 0) return { id, status: 'skipped', details: errors };
  // The manifest follows the code, so that a running service never sees a skill without it. If the import is
  // interrupted before the record is written, the next one takes the changes for edits that agree with it.
  if (plan.files && !options.dryRun)
    await writeAll(folder, [
      ...plan.files,
      ...(manifest ? [[MANIFEST, manifest.text] as [string, string]] : []),
      [RECORD, `${stringifyJson(record)}\n`],
    ]);
  return { id, status, version, details };
}

function planCreation(record: ImportRecord, files: Record<string, string | Buffer>): Plan {
  const version = '1.0.0';
  const value = { id: record.manifest.id!, version, ...record.manifest };
  const manifest = { value, text: toYaml(value) };
  return { status: 'created', version, details: [], manifest, files: new Map(Object.entries(files)) };
}

function planUpdate(
  folder: string,
  next: ImportRecord,
  { manifest: hasManifest, files: contents = {} }: GeneratedFolder,
  { force, objectionTo, schemasOf = (manifest) => ({ '': manifest }) }: WriteOptions,
): Plan {
  const refuse = (...details: string[]): Plan => ({ status: 'refused', details });
  const last = readRecord(folder);
  if (!last) return refuse(`The folder exists, and has no readable ${RECORD} from an earlier import.`);
  if (last.source !== next.source && !force)
    return refuse(`The folder was imported from ${last.source}. Use another --out, or --force.`);
  if (isSame({ ...last }, { ...next })) return { status: 'unchanged', details: [] };

  let text: string;
  let parsed: ReturnType<typeof parseYaml>;
  try {
    text = hasManifest ? decodeText(readFileSync(join(folder, MANIFEST))) : toYaml(last.manifest);
    parsed = parseYaml(text);
  } catch (thrown) {
    return refuse(`${MANIFEST} cannot be read: ${messageOf(thrown)}`);
  }
  const current = objectOf(parsed.value);
  const onDisk = Object.keys({ ...last.files, ...next.files })
    .filter((path) => existsSync(join(folder, path)))
    .map((path): [string, string] => [path, digestOf(readFileSync(join(folder, path)))]);
  const manifest = mergeChanges(last.manifest, current, next.manifest);
  const files = mergeChanges(last.files, Object.fromEntries(onDisk), next.files);
  const conflicts = [...manifest.conflicts, ...files.conflicts];
  if (conflicts.length > 0 && !force)
    return refuse(
      ...conflicts.map((path) => `${path.join('.')} was edited here, and has also changed in the source.`),
      'Undo these edits, or overwrite only them with --force.',
    );
  const objection = force ? undefined : objectionTo?.(current, manifest.merged);
  if (objection) return refuse(objection);

  const read = (path: string): Buffer | undefined =>
    existsSync(join(folder, path)) ? readFileSync(join(folder, path)) : undefined;
  const [before, after] = [schemasOf(current, read), schemasOf(manifest.merged, (path) => contents[path])];
  const breaks = breakingChanges(before, after);
  const level = breaks.length > 0 ? 'major' : hasSameSchemas(before, after) ? 'patch' : 'minor';
  const oldVersion = toVersion(parseYamlDocument(text, parsed).spellingOf(['version']) ?? versionOf(current));
  const hasChanged = manifest.changes.length + files.changes.length > 0;
  const version = (hasChanged ? increment(oldVersion ?? '0.0.0', level) : oldVersion) ?? '0.0.0';
  const value = { ...manifest.merged, version };
  const edited = editYaml(text, [...manifest.changes, { path: ['version'], after: version }], value);
  if (edited === undefined && !force)
    return refuse(`${MANIFEST} cannot be updated in place. --force keeps its values, but not its comments.`);
  return {
    status: hasChanged ? 'updated' : 'unchanged',
    version,
    details: [
      ...breaks.map((change) => `breaking: ${change}`),
      ...manifest.changes.map(describeChange),
      ...files.changes.map(({ path, after }) => `${after ? 'wrote' : 'deleted'} ${path.join()}`),
    ],
    manifest: { value, text: edited ?? toYaml(value) },
    files: new Map(files.changes.map(({ path }) => [path.join(), contents[path.join()]])),
  };
}

function versionOf({ version }: JsonObject): string | undefined {
  return typeof version === 'object' ? undefined : String(version);
}

/** Applies the rule of `lint` to each skill. */
function breakingChanges(before: Record<string, Schemas>, after: Record<string, Schemas>): string[] {
  const read = (schema: Json | undefined): JsonObject => normalizeSchema(schema ?? {}).schema;
  return Object.entries(before).flatMap(([name, old]) => {
    if (!Object.hasOwn(after, name)) return [`${name} was removed`];
    const { input_schema: input, output_schema: output } = after[name]!;
    const breaks = [
      ...inputBreaks(read(old.input_schema), read(input)),
      ...(old.output_schema ? outputBreaks(read(old.output_schema), read(output)) : []),
    ];
    return breaks.map(({ change }) => (name ? `${name}: ${change}` : change));
  });
}

function hasSameSchemas(before: Record<string, Schemas>, after: Record<string, Schemas>): boolean {
  const pairs = (skills: Record<string, Schemas>): Json =>
    Object.values(skills).map((each) => [each.input_schema ?? null, each.output_schema ?? null]);
  return isSame(pairs(before), pairs(after));
}

/** Loads a temporary copy with the real loader. */
async function loadErrors(
  { value, text }: NonNullable<Plan['manifest']>,
  files: Record<string, string | Buffer>,
): Promise<string[]> {
  const folder = mkdtempSync(join(tmpdir(), 'skillhost-import-'));
  // Parsing the text again would take most of the time of a large import.
  const parsed = { value, spellings: new Map<string, string>(), lines: { line: 1 }, warnings: [] };
  try {
    await writeAll(folder, [...Object.entries(files), [MANIFEST, text]]);
    const { problems } = await loadSkill(folder, {
      kinds: SKILL_KINDS,
      parseYaml: (source) =>
        source === text ? { ...parseYamlDocument(text, parsed), lineOf: () => 1 } : parseYamlDocument(source),
    });
    return problems.filter(({ severity }) => severity === 'error').map(({ message }) => message);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

async function writeAll(folder: string, files: [string, string | Buffer | undefined][]): Promise<void> {
  for (const [path, content] of files) {
    const file = join(folder, path);
    mkdirSync(dirname(file), { recursive: true });
    if (content === undefined) rmSync(file, { force: true });
    else await replaceFile(file, content);
  }
}

function readRecord(folder: string): ImportRecord | undefined {
  try {
    const { source, manifest, files } = objectOf(parseJson(readFileSync(join(folder, RECORD), 'utf8')));
    // An update deletes the files that are listed, so none may lie outside the folder.
    const isValid =
      isJsonObject(files) && Object.keys(files).every((path) => !path.split(/[/\\]/).includes('..'));
    if (typeof source !== 'string' || !isJsonObject(manifest) || !isValid) return undefined;
    return { source, manifest, files: files as ImportRecord['files'] };
  } catch {
    return undefined;
  }
}

/** A checkout that changes line endings is not an edit. */
function digestOf(content: string | Buffer): string {
  return hash('sha256', Buffer.from(content).toString('latin1').replaceAll('\r\n', '\n'));
}
