/** Parses manifests for `YamlCache`, while the main thread builds skills from the ones before them. */
import { parentPort, workerData } from 'node:worker_threads';
import { serialize } from 'node:v8';
import { decodeText } from '../skill/document.ts';
import { readSmallFile } from '../skill/folder.ts';
import { parseYaml } from '../skill/yaml.ts';
import { cacheKey, type ParsedBatch } from './yaml-cache.ts';

const BATCH_SIZE = 16;
const files = workerData as string[];

for (let at = 0; at < files.length; at += BATCH_SIZE) {
  const batch = files.slice(at, at + BATCH_SIZE);
  parentPort?.postMessage({ files: batch, entries: batch.flatMap(parseFile) } satisfies ParsedBatch);
}

function parseFile(file: string): ParsedBatch['entries'] {
  try {
    const text = decodeText(readSmallFile(file));
    return [[cacheKey(text), serialize(parseYaml(text))]];
  } catch {
    // The main thread parses it again, and reports the problem.
    return [];
  }
}
