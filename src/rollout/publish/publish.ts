import { Failure } from '../../core/errors.ts';
import type { Admit } from '../../registry/folders/findings.ts';
import type { Audit } from '../audit.ts';
import { nameOf } from '../ledger.ts';
import type { StoredVersions } from '../stored-versions.ts';
import type { Writer } from '../writer.ts';
import { enter, type Entered } from './enter.ts';
import { holdTrial, type Trial, type TrialParts } from './trial.ts';
import { readUpload } from './upload.ts';

export interface PublishParts extends TrialParts {
  writer: Writer;
  stored: StoredVersions;
  audit: Audit;
  admit: Admit;
}

export interface PublishRequest {
  archive: Buffer;
  /** Makes the archive a pack of this name. */
  pack?: string;
  from?: string;
}

export type Published = Entered & Trial;

/** Checks an archive and stores all of it, or refuses it and leaves nothing but an audit entry. */
export async function publish(
  parts: PublishParts,
  { archive, pack, from }: PublishRequest,
): Promise<Published> {
  const { writer, stored, audit, admit } = parts;
  let subject = pack ?? 'archive';
  try {
    return await stored.inScratch(async (scratch) => {
      const upload = await readUpload(archive, scratch, admit, pack);
      subject = upload.pack?.name ?? upload.skills.map(nameOf).join();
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
