import { objectOf } from '../../schema/keywords.ts';
import { closestMatch, quote } from '../../schema/values.ts';
import { assignIds, type GeneratedFolder, type ImportResult, writeFolders, type WriteOptions } from '../write.ts';
import { accessFor, type AccessOptions, isBaseUrl, movedCredential } from './access.ts';
import { ApiDocument, textIn, Unsupported } from './document.ts';
import { manifestFor } from './manifest.ts';
import { listOperations } from './operations.ts';

export interface OpenApiOptions extends AccessOptions, Pick<WriteOptions, 'out' | 'force' | 'dryRun'> {
  /** If either is given, only the operations that match one of them are imported. */
  tags?: readonly string[];
  operations?: readonly string[];
}

/** Writes an `http` skill for each operation of the document at `location`, a path or a URL. */
export async function importOpenApi(location: string, options: OpenApiOptions): Promise<ImportResult[]> {
  const { baseUrl, tags = [], operations: names = [], out, force, dryRun } = options;
  if (baseUrl !== undefined && !isBaseUrl(URL.parse(baseUrl)))
    throw new Error('--base-url must be a URL such as https://api.example.com/v1, with no credentials or query.');
  const document = await ApiDocument.read(location);
  const listed = listOperations(document);
  const ids = assignIds(listed.map(({ name }) => name));
  const operations = listed.map((operation, index) => ({ ...operation, id: ids[index]! }));
  requireKnown('tag', tags, operations.flatMap((operation) => operation.tags));
  requireKnown('operation', names, operations.flatMap(({ name, id }) => [name, id]));

  const selected = operations.filter(
    (each) =>
      tags.length + names.length === 0 ||
      each.tags.some((tag) => tags.includes(tag)) ||
      names.includes(each.name) ||
      names.includes(each.id),
  );
  const skipped: ImportResult[] = [];
  const notesById = new Map<string, string[]>();
  // A generator, so that only one manifest of a large document is in memory at a time.
  function* generate(): Generator<GeneratedFolder> {
    for (const { id, read } of selected) {
      try {
        const operation = read();
        const { manifest, notes } = manifestFor(document, operation, accessFor(document, operation, options));
        notesById.set(id, notes);
        yield { id, manifest };
      } catch (thrown) {
        if (!(thrown instanceof Unsupported)) throw thrown;
        skipped.push({ id, status: 'skipped', details: [thrown.message] });
      }
    }
  }
  const source = `openapi ${textIn(objectOf(document.root.info).title)}`.trim();
  const objectionTo = baseUrl === undefined ? movedCredential : undefined;
  const results = await writeFolders(generate(), { out, force, dryRun, source, omitted: ids, objectionTo });
  for (const result of results)
    if (result.status === 'created' || result.status === 'updated') result.notes = notesById.get(result.id);
  return [...results, ...skipped];
}

function requireKnown(what: string, wanted: readonly string[], known: readonly string[]): void {
  const unknown = wanted.find((name) => !known.includes(name));
  if (unknown === undefined) return;
  const closest = closestMatch(unknown, known);
  throw new Error(`The document has no ${what} ${quote(unknown)}${closest ? `; did you mean ${quote(closest)}?` : '.'}`);
}
