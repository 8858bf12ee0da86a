import { isJsonObject, parseJson, stringifyJson } from '../../core/json.ts';

/** The lines that pip acts on. Comments and layout are left out, so that they make no new environment. */
export function requirementLines(text: string): string[] {
  return text
    .replaceAll('\\\n', '')
    .split('\n')
    .map((line) => line.replace(/(^|\s)#.*/, '').trim())
    .map((line) => line.replace(/^(-e|--editable)[ =]\s*/, ''))
    .filter(Boolean);
}

/** The `dependencies` of a script's inline metadata (PEP 723). */
export async function scriptRequirements(source: string): Promise<string[]> {
  const lines = source.replace(/^\uFEFF/, '').split(/\r?\n/);
  const start = lines.indexOf('# /// script') + 1;
  if (start === 0) return [];
  const commentLines = lines.slice(start).findIndex((line) => !/^#( |$)/.test(line));
  const block = lines.slice(start, commentLines === -1 ? undefined : start + commentLines);
  const end = block.lastIndexOf('# ///');
  // The standard has an unclosed block ignored.
  if (end === -1) return [];
  const { parse } = await import('smol-toml');
  const toml = block.slice(0, end).map((line) => line.slice(2));
  const { dependencies = [] } = parse(toml.join('\n'));
  if (Array.isArray(dependencies) && dependencies.every((each) => typeof each === 'string'))
    return dependencies;
  throw new Error('dependencies must be a list of strings');
}

/** Only the parts of a package.json that choose packages: its name and scripts make no new environment. */
export function packageManifest(text: string): string[] {
  const manifest = parseJson(text);
  if (!isJsonObject(manifest)) throw new Error('it must hold an object');
  const [dependencies, optionalDependencies] = [manifest.dependencies, manifest.optionalDependencies].map(
    (listed) =>
      // The worker provides `skillhost` itself.
      Object.entries(isJsonObject(listed) ? listed : {})
        .filter(([name]) => name !== 'skillhost')
        .sort(),
  );
  if (!dependencies?.length && !optionalDependencies?.length) return [];
  return [
    stringifyJson({
      dependencies: Object.fromEntries(dependencies ?? []),
      optionalDependencies: Object.fromEntries(optionalDependencies ?? []),
      overrides: manifest.overrides,
    }),
  ];
}
