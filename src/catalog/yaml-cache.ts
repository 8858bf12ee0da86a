import { hash } from 'node:crypto';
import { mkdir, readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { deserialize, serialize } from 'node:v8';
import { packageVersion, replaceFile } from '../core/files.ts';
import type { Document } from '../skill/document.ts';
import { parseYaml, parseYamlDocument, type ParsedYaml } from '../skill/yaml.ts';
import { FOLDER_LIMITS } from './limits.ts';

/** Serialized `ParsedYaml`, keyed by a hash of the file's text. */
type Entries = Map<string, Buffer>;

/**
 * Keeps the parsed YAML files of one start for the next, because parsing dominates the start time of a large catalog.
 * V8's serialization format is used because it preserves big integers and maps.
 */
export class YamlCache {
  readonly #file: string;
  readonly #previous: Entries;
  readonly #used: Entries = new Map();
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

  /** Works like `parseYamlDocument`. Syntax errors are not cached. */
  parse(text: string): Document {
    const key = hash('sha256', text, 'base64');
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

const CHECKSUM_BYTES = 32;
/** Raise it when `parseYaml` gives a different result for the same text. */
const FORMAT = 2;

/** Rejects a damaged file, and one from another release, whose parser may give different results. */
function checksumOf(body: Buffer): Buffer {
  return hash('sha256', `${packageVersion} ${FORMAT} ${hash('sha256', body)}`, 'buffer');
}
