import { isJsonObject, type JsonObject } from '../core/json.ts';
import { MB } from '../core/units.ts';
import type { Skill, SkillSource } from './definition.ts';
import { readExamples, readParameterExamples } from './examples.ts';
import { VALIDATOR_FILES } from './folder/layout.ts';
import type { SkillFiles } from './folder/skill-files.ts';
import { asId, idFromFolder, type Listed } from './identity.ts';
import { chooseImplementation, sourceFile } from './implementation.ts';
import { readDeclaration } from './manifest/declaration.ts';
import { NO_PERMISSIONS } from './manifest/permissions.ts';
import { readInputSchema, readSchema } from './manifest/schemas.ts';
import { SCRIPT_INPUT_SCHEMA } from './scripts.ts';
import type { Value } from './text/value.ts';

type Draft = Omit<Skill, 'digest' | 'source' | 'warnings'> & {
  source: Pick<SkillSource, 'manifest' | 'guide' | 'grantLine'>;
};

const DEFAULT_MEMORY_BYTES = 512 * MB;
const SUMMARY_LENGTH = 200;
const ANY_INPUT: JsonObject = { type: 'object' };
const NONE = [] as const;

/** What a skill's files say, with the defaults filled in. What is wrong with them goes to their report. */
export function defineSkill(files: SkillFiles, listed?: Listed): Draft | undefined {
  const declaration = readDeclaration(files);
  const implementation = declaration && chooseImplementation(files, declaration);
  if (!declaration || !implementation) return undefined;
  const { manifest, guide, file, top } = declaration;
  const id =
    manifest.id ??
    asId(manifest.name) ??
    asId(guide?.declared.name) ??
    listed?.id ??
    idFromFolder(files.folder);
  const description = manifest.description ?? '';
  const isScript = implementation.kind === 'script';
  // In a plain Agent Skill, files with these names belong to its scripts.
  const isPlain = isScript && !top;
  const validator = isPlain ? undefined : files.only(VALIDATOR_FILES);
  const inputSchema = readInputSchema(manifest) ?? (isScript ? SCRIPT_INPUT_SCHEMA : ANY_INPUT);
  const outputSchema = manifest.output_schema && readSchema(manifest.output_schema);
  if (listed?.version && manifest.version && listed.version !== manifest.version)
    top?.at('version').report('warning', `registry.json gives version ${listed.version}; this one counts`);

  return {
    id,
    name: manifest.name || id,
    version: manifest.version ?? listed?.version ?? '0.0.0',
    description,
    summary: firstSentence(description),
    tags: manifest.tags ?? NONE,
    routingKeywords: [...new Set([...(manifest.routing_keywords ?? []), ...(listed?.routingKeywords ?? [])])],
    negativeKeywords: manifest.negative_keywords ?? NONE,
    exampleRequests: manifest.example_requests ?? NONE,
    examples: readExamples(manifest, { inputSchema, outputSchema, implementation }, files),
    parameterExamples: readParameterExamples(manifest, inputSchema),
    inputSchema,
    outputSchema,
    implementation,
    validator: validator === undefined ? undefined : sourceFile(validator),
    timeoutMs: manifest.timeout,
    mode: manifest.mode ?? 'sync',
    allowParallel: manifest.allow_parallel ?? true,
    concurrency: manifest.concurrency ?? 1,
    isolation: manifest.isolation ?? 'warm',
    memoryBytes: manifest.memory ?? DEFAULT_MEMORY_BYTES,
    idempotent: manifest.idempotent ?? false,
    retry: manifest.retry,
    internal: manifest.internal ?? false,
    record: manifest.record ?? true,
    dependencies: manifest.dependencies ?? NONE,
    permissions: manifest.permissions ?? NO_PERMISSIONS,
    config: isPlain ? {} : readConfig(files),
    source: { manifest: file, guide: guide?.body, grantLine: manifest.permissions && top && grantLines(top) },
  };
}

function grantLines(top: Value): SkillSource['grantLine'] {
  return (key) => top.at('permissions', key).line;
}

function readConfig(files: SkillFiles): JsonObject {
  const config = files.data('config.json');
  if (config && !isJsonObject(config.json)) config.mustBe('an object');
  return isJsonObject(config?.json) ? config.json : {};
}

function firstSentence(description: string): string {
  const [paragraph = ''] = description.slice(0, 4 * SUMMARY_LENGTH).split(/\n\s*\n|\n(?=\s*[-*] )/, 1);
  const text = paragraph.replace(/\s+/g, ' ').trim();
  const sentence = /^.*?(?:[。！？]|(?<!\b(?:e\.g|i\.e|vs|etc|[A-Z]))[.!?](?= |$))/.exec(text)?.[0] ?? text;
  if (sentence.length <= SUMMARY_LENGTH) return sentence;
  return `${[...sentence]
    .slice(0, SUMMARY_LENGTH - 1)
    .join('')
    .replace(/ \S{0,20}$/, '')}…`;
}
