import { isDeepStrictEqual } from 'node:util';
import type { Policy } from '../auth/policy.ts';
import { Failure } from '../core/errors.ts';
import type { JsonObject } from '../core/json.ts';
import type { RunContext, RunResult, ServerFetch, SkillKind } from '../kinds/kind.ts';
import { noRules } from '../skill/approval.ts';
import { NO_PERMISSIONS } from '../skill/manifest.ts';
import type { Implementation, Language, Skill } from '../skill/skill.ts';
import { WORKSPACE_DEFAULTS, WORKSPACE_LIMITS } from './limits.ts';

/** What the policy allows workspaces. */
export interface WorkspaceConfig extends Record<keyof typeof WORKSPACE_DEFAULTS, number> {
  /** A run is a call to this skill, which has the grants of workspaces. It is in no catalog. */
  skill: Skill;
  /** The policy's packages, each list as the skill that declares it. */
  packages: Skill[];
}

export interface RunImplementation extends Implementation {
  perform(run: RunContext, fetch: ServerFetch): Promise<RunResult>;
}

/** The kind of `WorkspaceConfig.skill`. It lets the pipeline treat a run like any other call. */
export const workspaceKind: SkillKind<RunImplementation> = {
  name: 'workspace',
  detect: () => undefined,
  parse: () => undefined,
  // The code changes the workspace, and may call any skill.
  hasEffects: () => true,
  defaultTimeoutMs: () => WORKSPACE_LIMITS.timeoutMs,
  createRunner:
    ({ fetch }) =>
    (run) =>
      run.skill.implementation.perform(run, fetch),
};

export const RUN_PARAMETERS = {
  language: { type: 'string', enum: ['bash', 'python', 'js'] },
  code: { type: 'string', maxLength: WORKSPACE_LIMITS.codeChars },
  timeout: { type: ['number', 'string'], description: 'Seconds, or a duration such as 500ms or 5m.' },
  skills: {
    type: 'array',
    items: { type: 'string' },
    maxItems: WORKSPACE_LIMITS.skills,
    description:
      'Skills whose files and packages to add to the workspace. Calling a skill does not need this.',
  },
} satisfies JsonObject;

/** Returns a function that gives the current configuration: the same object until a reload changes it. */
export function workspaceConfig(policy: Pick<Policy, 'workspaces' | 'apply'>): () => WorkspaceConfig {
  let rule: Policy['workspaces'] | undefined;
  let config: WorkspaceConfig | undefined;
  return () => {
    if (rule !== policy.workspaces) {
      const next = buildConfig(policy);
      if (!isDeepStrictEqual(next, config)) config = next;
      rule = policy.workspaces;
    }
    return config!;
  };
}

function buildConfig({ workspaces: rule, apply }: Pick<Policy, 'workspaces' | 'apply'>): WorkspaceConfig {
  const defaults = WORKSPACE_DEFAULTS;
  // The caps and the protected paths apply to workspaces as they do to skills.
  const { skill, problems } = apply({
    ...RUN_SKILL,
    permissions: rule.permissions ?? NO_PERMISSIONS,
    timeoutMs: rule.timeout ?? defaults.timeoutMs,
    memoryBytes: rule.memory ?? defaults.memoryBytes,
  });
  if (!skill) {
    const detail = problems.map(({ message }) => message).join('\n');
    throw new Failure('UNAVAILABLE', "The policy's grants for workspaces are not valid.", { detail });
  }
  const declaring = (language: Language, dependencies: readonly string[] = []): Skill[] =>
    dependencies.length > 0
      ? [{ ...skill, dependencies, implementation: { entry: { language, path: '' } } }]
      : [];
  return {
    // A run cannot wait as a job. Approval rules apply to each skill that its code calls.
    skill: { ...skill, isolation: 'warm', approvals: noRules },
    packages: [...declaring('python', rule.packages?.python), ...declaring('node', rule.packages?.node)],
    timeoutMs: skill.timeoutMs!,
    memoryBytes: skill.memoryBytes,
    sizeBytes: rule.size ?? defaults.sizeBytes,
    idleMs: rule.idle ?? defaults.idleMs,
    expiresMs: rule.expires ?? defaults.expiresMs,
    calls: rule.calls ?? defaults.calls,
    perCaller: rule.per_caller ?? defaults.perCaller,
    callerBytes: rule.size_per_caller ?? defaults.callerBytes,
  };
}

const RUN_SKILL: Skill = {
  // No real skill has a dot in its id.
  id: 'workspace.run',
  name: 'Workspace run',
  version: '1.0.0',
  digest: '',
  description: '',
  summary: '',
  tags: [],
  routingKeywords: [],
  negativeKeywords: [],
  exampleRequests: [],
  examples: [],
  parameterExamples: {},
  inputSchema: { type: 'object', properties: RUN_PARAMETERS, required: ['language', 'code'] },
  kind: workspaceKind,
  implementation: {},
  mode: 'sync',
  allowParallel: true,
  concurrency: 1,
  isolation: 'warm',
  memoryBytes: WORKSPACE_DEFAULTS.memoryBytes,
  idempotent: false,
  readOnly: false,
  retry: { attempts: 1, backoffMs: 0 },
  approvals: noRules,
  internal: true,
  record: true,
  dependencies: [],
  permissions: NO_PERMISSIONS,
  config: {},
  source: {
    folder: '',
    // The policy's `skills` rules give no grants to a skill that has this manifest.
    manifest: 'skill.yaml',
    files: [],
    includes: [],
    snapshot: () => Promise.reject(new Error('A workspace run has no files.')),
  },
  warnings: [],
};
