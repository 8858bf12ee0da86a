import { GUIDE_FILES, MANIFEST_FILES, WORKFLOW_FILES } from '../folder/layout.ts';
import type { SkillFiles } from '../folder/skill-files.ts';
import { readGuide, type Guide } from '../guide.ts';
import type { Value } from '../text/value.ts';
import { manifest as manifestField, type Manifest } from './manifest.ts';

/** What the defining files of a folder say together. `skill.yaml` overrides the others, key by key. */
export interface Declaration {
  manifest: Manifest;
  /** The first of `skill.yaml`, `SKILL.md` and a workflow file. */
  file: string;
  /** The top of that file, unless it is `SKILL.md`. */
  top?: Value;
  guide?: Guide;
  /** The top of the file that holds the steps. */
  flow?: Value;
}

export function readDeclaration(files: SkillFiles): Declaration | undefined {
  const manifestFile = files.only(MANIFEST_FILES);
  const guideFile = files.first(GUIDE_FILES);
  // Beside a SKILL.md alone, a workflow file is some other tool's.
  const flowFile = guideFile && !manifestFile ? undefined : files.only(WORKFLOW_FILES);
  const file = manifestFile ?? guideFile ?? flowFile;
  if (!file) return files.problem('error', '', 'the folder has no skill.yaml, SKILL.md or workflow file');

  const guide = guideFile ? readGuide(files, guideFile) : undefined;
  const own = manifestFile ? files.data(manifestFile) : undefined;
  const flowTop = flowFile ? files.data(flowFile) : undefined;
  if (files.report.failed) return undefined;
  // A manifest of nothing but comments adds nothing to a SKILL.md; alone, it is a file that is half written.
  const [fromOwn, fromFlow] = [guide && own?.isAbsent ? undefined : own, flowTop].map(
    (top) => top && manifestField.read(top),
  );
  const manifest = { ...guide?.declared, ...fromFlow, ...fromOwn };
  if (fromOwn?.steps && flowTop)
    fromOwn.steps.report('error', `the steps are in ${flowFile} too; keep one of the two`);
  if ((own && !guide && !fromOwn) || (flowTop && !fromFlow)) return undefined;
  return { manifest, file, top: own ?? flowTop, guide, flow: flowTop ?? (manifest.steps && own) };
}
