import compare from 'semver/functions/compare.js';
import type { Admit } from '../catalog/assemble.ts';
import { type VersionId, versionIdOf } from '../catalog/release-state.ts';
import type { StoredVersions } from '../catalog/stored-versions.ts';
import { type Finding, lint } from '../checks/lint.ts';
import { type CaseResult, runCases, type TestRun } from '../checks/test.ts';
import { Failure } from '../core/errors.ts';
import type { AuditLog } from '../history/audit.ts';
import type { Skill } from '../skill/skill.ts';
import { type Draft, referencedVersions, versionName } from './records.ts';
import { currentEntry, keepForRelease } from './rollout.ts';
import type { RecordStore } from './store.ts';
import { inArchive, readUpload, refuseErrors, type Upload } from './upload.ts';

export interface PublishParts extends PublishCheckOptions {
  writer: RecordStore;
  stored: StoredVersions;
  audit: AuditLog;
  admit: Admit;
}

export interface PublishRequest {
  archive: Buffer;
  /** Makes the archive a pack of this name. */
  pack?: string;
  from?: string;
}

export type PublishResponse = Entered & Trial;

/** Checks an archive and stores all of it, or refuses it and leaves nothing but an audit entry. */
export async function publish(
  parts: PublishParts,
  { archive, pack, from }: PublishRequest,
): Promise<PublishResponse> {
  const { writer, stored, audit, admit } = parts;
  let subject = pack ?? 'archive';
  try {
    return await stored.withTempFolder(async (scratch) => {
      const upload = await readUpload(archive, scratch, admit, pack);
      subject = upload.pack?.name ?? upload.skills.map(versionName).join();
      // The checks take long, so they run on a draft that is thrown away, and other admin writes go on meanwhile.
      const draft = await writer.draft();
      const isNew = enter(draft, upload).skills.some(({ status }) => status === 'published');
      const trial = isNew ? await holdTrial(parts, draft, upload) : { warnings: [], cases: [] };
      return {
        ...(await writer.write({ action: 'publish', subject, from }, (latest) => enter(latest, upload))),
        ...trial,
      };
    });
  } catch (thrown) {
    const { code } = Failure.from(thrown);
    // If the store is down, the first failure is the one to tell.
    await audit.record({ action: 'publish.refused', subject, from, detail: { code } }).catch(() => {});
    throw thrown;
  }
}

export interface Entered {
  skills: (VersionId & {
    /** `unchanged`: these very bytes were published already. */
    status: 'published' | 'unchanged';
    /** The version that the bare id means afterwards. */
    stable: string | null;
  })[];
  pack?: string;
}

/** Enters an upload in the ledger, in such a way that no call that works now changes its version. */
export function enter(draft: Draft, { skills, pack }: Upload): Entered {
  const { catalog, records: ledger } = draft;
  refuseOtherBytes(draft, skills);
  const fresh = skills.filter((skill) => ledger.versions.get(versionName(skill))?.origin !== 'published');
  for (const id of new Set(fresh.map((skill) => skill.id))) {
    const arriving = fresh.filter((skill) => skill.id === id && !catalog.entry(id, skill.version));
    const isTaken = arriving.length > 0 && holdCurrent(draft, id);
    for (const skill of fresh.filter((other) => other.id === id)) {
      draft.retain(skill);
      const standing = isTaken ? 'unreleased' : 'released';
      draft.upsertVersion(skill, { origin: 'published', ...(arriving.includes(skill) && { standing }) });
    }
  }
  const after = draft.preview();
  for (const { id } of fresh) {
    const stable = currentEntry(after, id)?.version;
    // A new id has no traffic to move, so its first version is its release.
    if (stable && !ledger.releases.has(id) && !currentEntry(catalog, id))
      ledger.releases.set(id, { stable, previous: [] });
  }
  const described = skills
    .toSorted((a, b) => a.id.localeCompare(b.id) || compare(a.version, b.version))
    .map((skill) => ({
      ...versionIdOf(skill),
      status: fresh.includes(skill) ? ('published' as const) : ('unchanged' as const),
      stable: currentEntry(after, skill.id)?.version ?? null,
    }));
  return { skills: described, ...(pack && { pack: enterPack(draft, pack, skills, fresh) }) };
}

function refuseOtherBytes({ catalog, records: ledger }: Draft, skills: readonly Skill[]): void {
  const named = referencedVersions(ledger);
  for (const { id, version, digest } of skills) {
    const entry = catalog.entry(id, version);
    const digests = named
      .filter((other) => other.id === id && other.version === version)
      .map((other) => other.digest);
    if (entry && entry.record?.origin !== 'published') digests.push(entry.skill?.digest ?? 'broken');
    if (digests.some((other) => other !== digest))
      throw new Failure(
        'CONFLICT',
        `${id}@${version} exists already, with other bytes. A version never changes: give this one a new number.`,
      );
  }
}

/** Records what the bare id means now as its release. False if it means nothing yet. */
function holdCurrent(draft: Draft, id: string): boolean {
  const current = currentEntry(draft.catalog, id);
  if (current?.skill && !draft.records.releases.has(id)) {
    keepForRelease(draft, current.skill);
    draft.records.releases.set(id, { stable: current.skill.version, previous: [] });
  }
  return current !== undefined;
}

function enterPack(
  { records: ledger, now }: Draft,
  pack: NonNullable<Upload['pack']>,
  skills: readonly Skill[],
  fresh: readonly Skill[],
): string {
  const key = pack.version === undefined ? pack.name : `${pack.name}@${pack.version}`;
  const known = ledger.packs.get(key);
  if (known && pack.version !== undefined && fresh.length > 0)
    throw new Failure(
      'CONFLICT',
      `The pack ${key} exists already, with other skills. Give this one a new version.`,
    );
  // A version that was published on its own does not become the pack's to remove.
  const inPacks = new Set([...ledger.packs.values()].flatMap((other) => other.skills.map(versionName)));
  const members = [
    ...(known?.skills ?? []),
    ...skills.filter((skill) => fresh.includes(skill) || inPacks.has(versionName(skill))),
  ];
  const distinct = [...new Map(members.map((member) => [versionName(member), versionIdOf(member)])).values()];
  if (distinct.length > (known?.skills.length ?? 0))
    ledger.packs.set(key, { ...pack, skills: distinct, publishedAt: now });
  return key;
}

export interface PublishCheckOptions extends Pick<TestRun, 'invoke' | 'router' | 'modelConfigured'> {
  confined: boolean;
  env: NodeJS.ProcessEnv;
  /** Installs a skill's declared dependencies, or throws a `Failure`. */
  install: (skill: Skill) => Promise<unknown>;
}

export interface Trial {
  warnings: Finding[];
  cases: CaseResult[];
}

/** Lints, installs and tests an upload that has been entered in `draft`, as if all of it were released. */
export async function holdTrial(
  parts: PublishCheckOptions,
  draft: Draft,
  { folder, skills: uploaded }: Upload,
): Promise<Trial> {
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
    env: parts.env,
  });
  refuseErrors(findings, folder, 'lint found errors');

  for (const skill of skills) await parts.install(skill);
  const unsafe = skills.filter((skill) => !parts.confined && catalog.hasEffects(skill));
  const safe = skills.filter((skill) => !unsafe.includes(skill));
  const cases = [
    ...(await runCases({ ...parts, skills: safe, catalog, effects: false })),
    ...unsafe.map(skippedUnconfined),
  ];
  const failures = cases
    .filter(({ status }) => status === 'failed')
    .map(({ file, line, name, message }) => ({
      severity: 'error' as const,
      file,
      line,
      message: `${name}: ${message}`,
      fix: 'the case passes',
    }));
  refuseErrors(failures, folder, 'its own cases fail');
  return {
    warnings: findings.map((finding) => inArchive(finding, folder)),
    cases: cases.map((result) => inArchive(result, folder)),
  };
}

function skippedUnconfined({ id, version, source }: Skill): CaseResult {
  const message = 'It has effects, and with --sandbox off they cannot be turned off.';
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
