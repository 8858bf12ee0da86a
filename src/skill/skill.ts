import { join } from 'node:path';
import type { Problem } from '../core/errors.ts';
import type { Json, JsonObject } from '../core/json.ts';
import type { ApprovalRule } from './approval.ts';

/** One version of a skill, validated and immutable. */
export interface Skill<I extends Implementation = Implementation> {
  readonly id: string;
  readonly name: string;
  readonly version: string;
  /** SHA-256 of the folder's files, in hex. It identifies this version. */
  readonly digest: string;
  readonly description: string;
  /** The first sentence of the description. */
  readonly summary: string;
  readonly tags: readonly string[];
  readonly routingKeywords: readonly string[];
  readonly negativeKeywords: readonly string[];
  readonly exampleRequests: readonly string[];
  readonly examples: readonly Example[];
  readonly parameterExamples: Readonly<Record<string, Json[]>>;
  /** Normalized to standard JSON Schema. */
  readonly inputSchema: JsonObject;
  readonly outputSchema?: JsonObject;
  readonly kind: KindTraits;
  readonly implementation: I;
  readonly validator?: SourceFile;
  /** If undefined, the default timeout of the skill's kind applies. */
  readonly timeoutMs?: number;
  /** Set only by `skillhost run --inspect`: the handler runs under a debugger. Node's listens on this port. */
  readonly inspectPort?: number;
  /** The policy's cap on that default. */
  readonly timeoutCapMs?: number;
  readonly mode: 'sync' | 'async';
  readonly allowParallel: boolean;
  readonly concurrency: number;
  /** A worker serves one caller (`warm`), any caller (`shared`), or one call (`fresh`). */
  readonly isolation: 'warm' | 'shared' | 'fresh';
  readonly memoryBytes: number;
  readonly idempotent: boolean;
  /** The author declares that the skill changes nothing, even if its grants would let it. */
  readonly readOnly: boolean;
  /** `attempts` includes the first attempt. */
  readonly retry?: { attempts: number; backoffMs: number };
  /**
   * The manifest's rule, and those of the policy as it is now, so that a reload reaches the later steps of running
   * calls. Any one of them can require approval. The array is a new one after each reload.
   */
  readonly approvals: () => readonly ApprovalRule[];
  readonly internal: boolean;
  readonly record: boolean;
  readonly dependencies: readonly string[];
  readonly permissions: Permissions;
  /** The contents of `config.json`, with `${VAR}` not yet expanded. */
  readonly config: JsonObject;
  readonly source: SkillSource;
  readonly warnings: readonly Problem[];
  /** The skills that are served in place of this one, such as the tools of an MCP server. They share its digest. */
  readonly members?: readonly Skill[];
  /** For one of those, the id in its folder's manifest. */
  readonly groupId?: string;
}

/** What a kind parsed from a skill's files. Each kind extends this with members that only it reads. */
export interface Implementation {
  /** The handler that a worker runs. */
  readonly entry?: SourceFile;
  /** Instructions for a model. */
  readonly instructions?: string;
  /** References to the skills that it can call without a `permissions.skills` grant, such as workflow steps. */
  readonly calls?: readonly string[];
  /** The output schema describes the result, but is not enforced. */
  readonly outputSchemaIsAdvisory?: boolean;
}

/**
 * The part of `SkillKind` that applies to a loaded skill. Code outside `kinds/` uses these members instead of
 * comparing the kind's name.
 */
export interface KindTraits<I extends Implementation = Implementation> {
  /** Shown to callers as `kind`. */
  readonly name: string;
  /** The caller chooses one of the skill's files to run as a script, or reads the skill's instructions. */
  readonly runsScripts?: boolean;
  /** A language model produces the output, and the files in `examples/` are part of its prompt. */
  readonly needsModel?: boolean;
  /** Other skills do all the work. The call's input files are forwarded to them. */
  readonly delegates?: boolean;
  /** Whether the skill itself can change external state. The catalog adds the effects of the skills it calls. */
  hasEffects(skill: Skill<I>): boolean;
  /** The timeout of a skill that sets none. `timeoutMsOf` returns the timeout of a reference in `calls`. */
  defaultTimeoutMs(skill: Skill<I>, timeoutMsOf: (ref: string) => number): number;
  /** Extra fields for the skill's public description. */
  describe?(skill: Skill<I>): JsonObject;
  /** Checks the skill against the skills that it calls. The catalog repeats this when one of them changes. */
  link?(skill: Skill<I>, resolve: ResolveSkill): LinkResult;
}

export type ResolveSkill = (ref: string) => Skill | undefined;

export interface LinkResult {
  /** Undefined if `problems` contains an error. */
  skill?: Skill;
  problems: Problem[];
}

export type Language = 'node' | 'python';

export interface SourceFile {
  language: Language;
  path: string;
}

/** A structured example, or plain text. */
export type Example = string | { input: Json; thought?: string; output?: Json };

export interface Permissions {
  readonly read: readonly string[];
  readonly write: readonly string[];
  /** `true` allows raw sockets. */
  readonly network: true | readonly HostGrant[];
  readonly model: boolean;
  readonly env: readonly string[];
  readonly skills: readonly string[];
  /** Whether it may start Chromium. */
  readonly browser: boolean;
  /** The names of the per-call secrets that the handler may read. */
  readonly secrets: readonly string[];
}

export interface HostGrant {
  /** A host with an optional port. `${VAR}` is not yet expanded. */
  host: string;
  methods: readonly string[];
  /** Added by the server. Names are in lower case. `${VAR}` and `${secrets.NAME}` are not yet expanded. */
  headers?: Readonly<Record<string, string>>;
  /** Query parameters, added in the same way. */
  query?: Readonly<Record<string, string>>;
}

export interface SkillSource {
  /** The folder that the skill was loaded from. Its contents may have changed since. */
  readonly folder: string;
  /** The defining file, relative to the folder: `skill.yaml`, `SKILL.md` or a workflow file. */
  readonly manifest: string;
  /** The sorted, relative paths of all files that the digest covers. */
  readonly files: readonly string[];
  /** The paths in `include`, such as `../_shared`. Their files are in `files`, under the last name of each path. */
  readonly includes: readonly string[];
  /** Returns the line number of a key of `permissions`. Undefined if the manifest has no permissions. */
  readonly grantLine?: (key: string) => number;
  /** The text of `SKILL.md` after its front matter, if the skill has that file. */
  readonly skillMdBody?: string;
  /** Returns an immutable folder that contains exactly the files that the digest covers. */
  snapshot(): Promise<string>;
}

export const DEFAULT_RETRY = { attempts: 2, backoffMs: 500 } as const;

/** The HTTP methods without side effects. A host grant allows only these unless it lists `methods`. */
export const READ_METHODS: readonly string[] = ['GET', 'HEAD'];

/** Whether the skill's own permissions let it change external state. */
export function hasWriteGrants({ permissions: { write, network } }: Skill): boolean {
  if (write.length > 0 || network === true) return true;
  return network.some(({ methods }) => methods.some((method) => !READ_METHODS.includes(method)));
}

export function hasOwnEffects(skill: Skill): boolean {
  return !skill.readOnly && skill.kind.hasEffects(skill);
}

/** The files that callers may read. Only a skill with a `SKILL.md` has any. */
export function publicFiles(skill: Skill): string[] {
  if (skill.source.skillMdBody === undefined) return [];
  return skill.source.files.filter((path) => !/(?:^|\/)(?:\.|config\.json$|exec\.[^/]*$)/i.test(path));
}

/** Whether a model would answer for the skill with no prompt but its description. */
export function hasOnlyDescription({
  kind,
  implementation,
  description,
}: Pick<Skill, 'kind' | 'implementation' | 'description'>): boolean {
  return !!kind.needsModel && implementation.instructions === description;
}

/** A problem that points at the first line of the skill's manifest. */
export function skillProblem(
  { id, version, source }: Skill,
  severity: Problem['severity'],
  message: string,
): Problem {
  return { severity, file: join(source.folder, source.manifest), line: 1, message, skill: id, version };
}

export function toSourceFile(path: string): SourceFile {
  return { language: path.endsWith('.py') ? 'python' : 'node', path };
}
