import { hash } from 'node:crypto';
import { mkdir, readFile } from 'node:fs/promises';
import { availableParallelism } from 'node:os';
import { dirname, join } from 'node:path';
import { deserialize, serialize } from 'node:v8';
import { Worker } from 'node:worker_threads';
import { builtFile, packageVersion, replaceFile } from '../core/files.ts';
import type { Document } from '../skill/document.ts';
import { MANIFEST_FILES, type Listing } from '../skill/folder.ts';
import { SKILL_LIMITS } from '../skill/limits.ts';
import { parseYaml, parseYamlDocument, type ParsedYaml } from '../skill/yaml.ts';
import { FOLDER_LIMITS } from './limits.ts';

/** Serialized `ParsedYaml`, keyed by a hash of the file's text. */
type Entries = Map<string, Uint8Array>;

/** A message from the parser thread. A file that does not parse has no entry. */
export interface ParsedBatch {
  files: string[];
  entries: [string, Uint8Array][];
}

/** With fewer manifests, starting a thread takes longer than it saves. */
const MIN_FILES_FOR_THREAD = 200;

/**
 * Keeps the parsed YAML files of one start for the next, because parsing dominates the start time of a large catalog.
 * V8's serialization format is used because it preserves big integers and maps.
 */
export class YamlCache {
  readonly #file: string;
  readonly #previous: Entries;
  readonly #used: Entries = new Map();
  /** The files that the parser thread has yet to deliver. */
  readonly #pending = new Set<string>();
  #onProgress: (() => void) | undefined;
  #usedBytes = 0;
  #hasNewEntries = false;

  private constructor(file: string, previous: Entries) {
    this.#file = file;
    this.#previous = previous;
  }

  static async open(dataDir: string): Promise<YamlCache> {
    const file = join(dataDir, 'cache', 'yaml.bin');
    try {
      const content = await readFile(file);
      const [checksum, body] = [content.subarray(0, CHECKSUM_BYTES), content.subarray(CHECKSUM_BYTES)];
      if (checksum.equals(checksumOf(body))) return new YamlCache(file, deserialize(body) as Entries);
    } catch {
      // The file is missing, or a newer version of Node wrote it.
    }
    return new YamlCache(file, new Map());
  }

  /** If the cache is empty, starts to fill it from another thread. */
  parseAhead(listings: readonly Listing[]): void {
    if (this.#previous.size > 0 || availableParallelism() < 2) return;
    const files = listings.flatMap((listing) => manifestOf(listing) ?? []);
    if (files.length < MIN_FILES_FOR_THREAD) return;
    for (const file of files) this.#pending.add(file);
    this.#hasNewEntries = true;
    new Worker(builtFile('catalog/yaml-thread.js'), { workerData: files })
      .on('message', (batch: ParsedBatch) => {
        for (const [key, entry] of batch.entries) this.#previous.set(key, entry);
        for (const file of batch.files) this.#pending.delete(file);
        this.#onProgress?.();
      })
      // If the thread fails, `parse` does the rest.
      .on('error', () => {})
      .on('exit', () => {
        this.#pending.clear();
        this.#onProgress?.();
      });
  }

  /** Resolves when the thread, if there is one, has parsed the folder's manifest. Call it for one folder at a time. */
  async whenParsed(listing: Listing): Promise<void> {
    const file = manifestOf(listing) ?? '';
    while (this.#pending.has(file)) await new Promise<void>((resolve) => (this.#onProgress = resolve));
  }

  /** Works like `parseYamlDocument`. Syntax errors are not cached. */
  parse(text: string): Document {
    const key = cacheKey(text);
    const cached = this.#previous.get(key) ?? this.#used.get(key);
    const parsed = cached ? (deserialize(cached) as ParsedYaml) : parseYaml(text);
    if (!this.#used.has(key)) {
      const entry = cached ?? serialize(parsed);
      if (this.#usedBytes + entry.length <= FOLDER_LIMITS.yamlCacheBytes) {
        this.#used.set(key, entry);
        this.#usedBytes += entry.length;
        this.#hasNewEntries ||= !cached;
      }
    }
    return parseYamlDocument(text, parsed);
  }

  /** If any file had to be parsed, replaces the cache file with the entries that were used. */
  async save(): Promise<void> {
    if (!this.#hasNewEntries) return;
    const body = serialize(this.#used);
    await mkdir(dirname(this.#file), { recursive: true, mode: 0o700 });
    await replaceFile(this.#file, Buffer.concat([checksumOf(body), body]));
  }
}

export function cacheKey(text: string): string {
  return hash('sha256', text, 'base64');
}

function manifestOf({ folder, files }: Listing): string | undefined {
  const file = files.find(
    ({ path, size }) => MANIFEST_FILES.includes(path) && size <= SKILL_LIMITS.textBytes,
  );
  return file && `${folder}/${file.path}`;
}

const CHECKSUM_BYTES = 32;
/** Raise it when `parseYaml` gives a different result for the same text. */
const FORMAT = 2;

/** Rejects a damaged file, and one from another release, whose parser may give different results. */
function checksumOf(body: Buffer): Buffer {
  return hash('sha256', `${packageVersion} ${FORMAT} ${hash('sha256', body)}`, 'buffer');
}
