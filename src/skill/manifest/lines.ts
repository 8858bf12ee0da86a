import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { JsonPath } from '../../core/arguments.ts';
import type { Skill } from '../definition.ts';
import { GUIDE_FILES } from '../folder/layout.ts';
import { splitGuide } from '../guide.ts';
import { decodeText } from '../text/document.ts';
import { parseJsonDocument } from '../text/json.ts';
import { Report } from '../text/report.ts';
import { Value } from '../text/value.ts';
import { parseYamlDocument } from '../text/yaml.ts';

/** Gives the line in `source.manifest` of the deepest part of a path that exists. `input_schema` finds `parameters` too. */
export async function manifestLines(skill: Skill): Promise<(path: JsonPath) => number> {
  const { manifest } = skill.source;
  const content = await readFile(join(await skill.source.snapshot(), manifest));
  const parse = manifest.endsWith('.json') ? parseJsonDocument : parseYamlDocument;
  const top = Value.read(manifest, new Report(), () => {
    const text = decodeText(content);
    return parse(GUIDE_FILES.includes(manifest) ? (splitGuide(text).yaml ?? '') : text);
  });
  return (path) => {
    const isRenamed = path[0] === 'input_schema' && top?.at('input_schema').isAbsent;
    return top?.at(...(isRenamed ? path.with(0, 'parameters') : path)).line ?? 1;
  };
}
