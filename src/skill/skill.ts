import type { Problem } from '../core/errors.ts';
import type { Json, JsonObject } from '../core/json.ts';
import type { Workflow } from '../kinds/workflow/definition.ts';

/** One version of a skill, checked and immutable. */
export interface Skill {
  readonly id: string;
  readonly name: string;
  readonly version: string;
  /** SHA-256 of the folder's files, in hex: the version's identity. */
  readonly digest: string;
  readonly description: string;
  /** The description's first sentence. */
  readonly summary: string;
  readonly tags: readonly string[];
  readonly routingKeywords: readonly string[];
  readonly negativeKeywords: readonly string[];
  readonly exampleRequests: readonly string[];
  readonly examples: readonly Example[];
  readonly parameterExamples: Readonly<Record<string, Json[]>>;
  /** Standard JSON Schema, whatever the manifest's spelling. */
  readonly inputSchema: JsonObject;
  readonly outputSchema?: JsonObject;
  readonly implementation: Implementation;
  readonly validator?: SourceFile;
  /** Absent: the default for its kind. */
  readonly timeoutMs?: number;
  readonly mode: 'sync' | 'async';
  readonly allowParallel: boolean;
  readonly concurrency: number;
  readonly isolation: 'warm' | 'fresh';
  readonly memoryBytes: number;
  readonly idempotent: boolean;
  /** `attempts` counts the first try. */
  readonly retry?: { attempts: number; backoffMs: number };
  readonly internal: boolean;
  readonly record: boolean;
  readonly dependencies: readonly string[];
  readonly permissions: Permissions;
  /** `config.json`, with `${VAR}` not yet expanded. */
  readonly config: JsonObject;
  readonly source: SkillSource;
  readonly warnings: readonly Problem[];
}

export const DEFAULT_RETRY = { attempts: 2, backoffMs: 500 } as const;

export type Implementation =
  | { kind: 'code'; entry: SourceFile }
  /** An Agent Skills folder with no `exec.*`. */
  | { kind: 'script'; instructions: string }
  | { kind: 'model'; instructions: string }
  | { kind: 'workflow'; workflow: Workflow };

export type Language = 'node' | 'python';

export interface SourceFile {
  language: Language;
  path: string;
}

/** A worked example, or plain text. */
export type Example = string | { input: Json; thought?: string; output?: Json };

export interface Permissions {
  readonly read: readonly string[];
  readonly write: readonly string[];
  /** `true` gives raw sockets. */
  readonly network: true | readonly HostGrant[];
  readonly model: boolean;
  readonly env: readonly string[];
  readonly skills: readonly string[];
}

export interface HostGrant {
  /** A host, with or without a port; `${VAR}` is not yet expanded. */
  host: string;
  methods: readonly string[];
}

/** The methods that change nothing, and all that a host grant gives unless it names others. */
export const READ_METHODS: readonly string[] = ['GET', 'HEAD'];

export interface SkillSource {
  /** The folder that it was read from, which may have changed since. */
  readonly folder: string;
  /** The file that defines it, relative to the folder: `skill.yaml`, `SKILL.md` or a workflow file. */
  readonly manifest: string;
  /** Every file that the digest covers, relative and sorted. */
  readonly files: readonly string[];
  /** The line of a key of `permissions`, if the manifest has any. */
  readonly grantLine?: (key: string) => number;
  /** The body of its `SKILL.md`, if it has one. */
  readonly skillMdBody?: string;
  /** A folder that holds exactly the digest's files and never changes. */
  snapshot(): Promise<string>;
}

/** What an Agent Skill with no handler takes. */
export const SCRIPT_INPUT_SCHEMA: JsonObject = {
  type: 'object',
  properties: {
    script: {
      type: 'string',
      description:
        "A script of the skill to run, such as scripts/convert.py. Leave it out to get the skill's instructions and files: do that first.",
    },
    args: {
      type: 'array',
      items: { type: 'string' },
      description: "The script's arguments, one item each. No shell reads them.",
    },
    stdin: { type: 'string', description: "The script's standard input." },
  },
};

/** The files of a SKILL.md skill that callers may read. Other skills have none. */
export function publicFiles(skill: Skill): string[] {
  if (skill.source.skillMdBody === undefined) return [];
  return skill.source.files.filter((path) => !/(?:^|\/)(?:\.|config\.json$|exec\.[^/]*$)/i.test(path));
}
