import compare from 'semver/functions/compare.js';
import { type VersionId, versionIdOf } from '../catalog/release-state.ts';
import type { ScanOptions } from '../catalog/folders.ts';
import type { VersionStore } from '../catalog/version-store.ts';
import { type Finding, lint } from '../checks/lint.ts';
import { type CaseResult, runCases, type TestRun } from '../checks/test.ts';
import { Failure } from '../core/errors.ts';
import type { Actor, AuditLog } from '../history/audit.ts';
import type { Skill } from '../skill/skill.ts';
import { type Draft, referencedVersions, versionName } from './records.ts';
import { currentEntry, retainForRelease } from './rollout.ts';
import type { RecordStore } from './store.ts';
import { withArchivePaths, readUpload, rejectIfErrors, type Upload } from './upload.ts';

export interface PublishCheckOptions extends Pick<TestRun, 'invoke' | 'router' | 'modelConfigured'> {
  confined: boolean;
  env: NodeJS.ProcessEnv;
  /** Installs a skill's declared dependencies, or throws a `Failure`. */
  install: (skill: Skill) => Promise<unknown>;
}

interface PublishOptions extends PublishCheckOptions, ScanOptions {
  writer: RecordStore;
  versionStore: VersionStore;
  audit: AuditLog;
}

export interface PublishRequest {
  archive: Buffer;
  /** Publishes the archive as a pack with this name. */
  pack?: string;
  actor: Actor;
}

export type PublishResponse = AddedVersions & CheckReport;

interface AddedVersions {
  skills: (VersionId & {
    /** `unchanged` means that the same files were already published. */
    status: 'published' | 'unchanged';
    /** The id's stable version after the publish. */
    stable: string | null;
  })[];
  pack?: string;
}

interface CheckReport {
  warnings: Finding[];
  cases: CaseResult[];
}

/** Validates an archive and stores it atomically. A rejected archive leaves only an audit entry. */
export async function publish(
  options: PublishOptions,
  { archive, pack, actor }: PublishRequest,
): Promise<PublishResponse> {
  const { writer, versionStore, audit } = options;
  let subject = pack ?? 'archive';
  try {
    return await versionStore.withTempFolder(async (tempFolder) => {
      const upload = await readUpload(archive, tempFolder, options, pack);
      subject = upload.pack?.name ?? upload.skills.map(versionName).join();
      // The checks are slow, so they run on a temporary draft and do not block other admin writes.
      const draft = await writer.draft();
      const isNew = addUpload(draft, upload).skills.some(({ status }) => status === 'published');
      const report = isNew ? await runChecks(options, draft, upload) : { warnings: [], cases: [] };
      return {
        ...(await writer.write({ action: 'publish', subject, ...actor }, (latest) =>
          addUpload(latest, upload),
        )),
        ...report,
      };
    });
  } catch (thrown) {
    const { code } = Failure.from(thrown);
    // If the audit write also fails, report the original error.
    await audit.record({ action: 'publish.refused', subject, ...actor, detail: { code } }).catch(() => {});
    throw thrown;
  }
}

/** Adds an upload to the draft without changing the version that any existing reference resolves to. */
function addUpload(draft: Draft, { skills, pack }: Upload): AddedVersions {
  const { catalog, records } = draft;
  assertVersionsUnchanged(draft, skills);
  const unpublished = skills.filter(
    (skill) => records.versions.get(versionName(skill))?.origin !== 'published',
  );
  for (const id of new Set(unpublished.map((skill) => skill.id))) {
    const notInCatalog = unpublished.filter((skill) => skill.id === id && !catalog.entry(id, skill.version));
    const hasStable = notInCatalog.length > 0 && fixStableVersion(draft, id);
    for (const skill of unpublished.filter((other) => other.id === id)) {
      draft.retain(skill);
      const standing = hasStable ? 'unreleased' : 'released';
      draft.upsertVersion(skill, { origin: 'published', ...(notInCatalog.includes(skill) && { standing }) });
    }
  }
  const after = draft.preview();
  for (const { id } of unpublished) {
    const stable = currentEntry(after, id)?.version;
    // A new id has no existing callers, so its first version is released immediately.
    if (stable && !records.releases.has(id) && !currentEntry(catalog, id))
      records.releases.set(id, { stable, previous: [] });
  }
  const described = skills
    .toSorted((a, b) => a.id.localeCompare(b.id) || compare(a.version, b.version))
    .map((skill) => ({
      ...versionIdOf(skill),
      status: unpublished.includes(skill) ? ('published' as const) : ('unchanged' as const),
      stable: currentEntry(after, skill.id)?.version ?? null,
    }));
  return { skills: described, ...(pack && { pack: addPack(draft, pack, skills, unpublished) }) };
}

function assertVersionsUnchanged({ catalog, records }: Draft, skills: readonly Skill[]): void {
  const referenced = referencedVersions(records);
  for (const { id, version, digest } of skills) {
    const entry = catalog.entry(id, version);
    const digests = referenced
      .filter((other) => other.id === id && other.version === version)
      .map((other) => other.digest);
    if (entry && entry.record?.origin !== 'published') digests.push(entry.skill?.digest ?? 'broken');
    if (digests.some((other) => other !== digest))
      throw new Failure(
        'CONFLICT',
        `${id}@${version} already exists with different files. Versions are immutable, so use a new version number.`,
      );
  }
}

/** Records the id's current version as its release, so that an upload cannot replace it. Returns false if it has none. */
function fixStableVersion(draft: Draft, id: string): boolean {
  const current = currentEntry(draft.catalog, id);
  if (current?.skill && !draft.records.releases.has(id)) {
    retainForRelease(draft, current.skill);
    draft.records.releases.set(id, { stable: current.skill.version, previous: [] });
  }
  return current !== undefined;
}

function addPack(
  { records, now }: Draft,
  pack: NonNullable<Upload['pack']>,
  skills: readonly Skill[],
  unpublished: readonly Skill[],
): string {
  const key = pack.version === undefined ? pack.name : `${pack.name}@${pack.version}`;
  const existing = records.packs.get(key);
  if (existing && pack.version !== undefined && unpublished.length > 0)
    throw new Failure(
      'CONFLICT',
      `The pack ${key} already exists with different skills. Use a new pack version.`,
    );
  // A version that was published separately does not join the pack, so removing the pack does not remove it.
  const inPacks = new Set([...records.packs.values()].flatMap((other) => other.skills.map(versionName)));
  const members = [
    ...(existing?.skills ?? []),
    ...skills.filter((skill) => unpublished.includes(skill) || inPacks.has(versionName(skill))),
  ];
  const distinct = [...new Map(members.map((member) => [versionName(member), versionIdOf(member)])).values()];
  if (distinct.length > (existing?.skills.length ?? 0))
    records.packs.set(key, { ...pack, skills: distinct, publishedAt: now });
  return key;
}

/** Lints, installs and tests an upload that was added to `draft`, as if all its versions were released. */
async function runChecks(
  options: PublishCheckOptions,
  draft: Draft,
  { folder, skills: uploaded }: Upload,
): Promise<CheckReport> {
  for (const { id, version } of uploaded.toSorted((a, b) => compare(a.version, b.version))) {
    draft.updateVersion(id, version, { standing: 'released' });
    draft.records.releases.set(id, { stable: version, previous: [] });
  }
  const { view: catalog } = draft.preview();
  const linked = uploaded.map((skill) => catalog.link(skill));
  const skills = linked.flatMap(({ skill }) => skill ?? []);
  const findings = await lint({
    skills,
    catalog,
    problems: linked.flatMap(({ problems }) => problems),
    env: options.env,
  });
  rejectIfErrors(findings, folder, 'lint found errors');

  for (const skill of skills) await options.install(skill);
  const unsafe = skills.filter((skill) => !options.confined && catalog.hasWriteGrants(skill));
  const safe = skills.filter((skill) => !unsafe.includes(skill));
  const cases = [
    ...(await runCases({ ...options, skills: safe, catalog, effects: false })),
    ...unsafe.map(skippedUnconfined),
  ];
  const failures = cases
    .filter(({ status }) => status === 'failed')
    .map(({ file, line, name, message }) => ({
      severity: 'error' as const,
      file,
      line,
      message: `${name}: ${message}`,
      fix: 'a passing case',
    }));
  rejectIfErrors(failures, folder, 'test cases failed');
  return {
    warnings: findings.map((finding) => withArchivePaths(finding, folder)),
    cases: cases.map((result) => withArchivePaths(result, folder)),
  };
}

function skippedUnconfined({ id, version, source }: Skill): CaseResult {
  const message = 'The skill has effects, which cannot be disabled with --sandbox off.';
  return {
    skill: id,
    version,
    name: 'cases',
    file: source.folder,
    status: 'skipped',
    message,
    duration_ms: 0,
  };
}
