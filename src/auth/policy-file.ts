import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { OPERATOR_ROLES, type OperatorRole } from '../core/call.ts';
import { formatProblem, messageOf } from '../core/errors.ts';
import { isJsonObject, type JsonObject } from '../core/json.ts';
import { DAY_MS, MB } from '../core/units.ts';
import { normalizeSchema } from '../schema/normalize.ts';
import { APPROVAL_FIELDS } from '../skill/approval.ts';
import { decodeText, Report, Value } from '../skill/document.ts';
import {
  choice,
  duration,
  type Field,
  type FieldValue,
  flag,
  integer,
  list,
  mapping,
  matching,
  size,
} from '../skill/fields.ts';
import { SKILL_LIMITS } from '../skill/limits.ts';
import { permissionsField, versionField } from '../skill/manifest.ts';
import type { Permissions } from '../skill/skill.ts';
import { parseYamlDocument } from '../skill/yaml.ts';

/** Weakest first. */
export const ISOLATION_LEVELS = ['shared', 'warm', 'fresh'] as const;

const timeout = duration(1, SKILL_LIMITS.timeoutMs);
const memory = size(SKILL_LIMITS.minMemoryBytes);
const isolation = choice(...ISOLATION_LEVELS);
const packageNames = list(matching(/\S/, 'a package name'));
const pattern = matching(/^[\w*-]+$/, 'a name, in which * is a wildcard');

const schema: Field<JsonObject> = {
  schema: { type: 'object' },
  read: (value) => {
    const { schema, findings } = normalizeSchema(value.json);
    for (const { path, severity, message } of findings) value.at(...path).report(severity, message);
    return schema;
  },
};

const address: Field<string> = {
  schema: { type: 'string' },
  read: (value) => {
    const [, host = '', bits] = /^([\w*.:-]+)(?:\/(\d+))?$/.exec(value.text ?? '') ?? [];
    const family = isIP(host);
    const isName = bits === undefined && /^[\w*.-]+$/.test(host);
    const isValid = family ? Number(bits ?? 0) <= (family === 4 ? 32 : 128) : isName;
    return isValid
      ? value.text?.toLowerCase()
      : value.mustBe('an address, a range such as 10.0.0.0/8, or a host name');
  },
};

/** The same syntax as a manifest's `permissions`, except that an omitted key sets no cap. */
const permissionCaps: Field<Partial<Permissions>> = {
  schema: permissionsField.schema,
  read: (value) => {
    for (const path of [...value.at('read').items, ...value.at('write').items])
      matching(/^\//, 'an absolute path').read(path);
    list(pattern).read(value.at('skills'));
    const entries = Object.entries(permissionsField.read(value) ?? {});
    return Object.fromEntries(entries.filter(([key]) => value.keys.includes(key)));
  },
};

const caps = mapping({
  timeout,
  memory,
  concurrency: integer(1, SKILL_LIMITS.concurrency),
  permissions: permissionCaps,
  isolation,
  record: flag,
});

const ruleFields = mapping({
  match: list(pattern),
  permissions: permissionsField,
  timeout,
  memory,
  isolation,
  record: flag,
  dependencies: packageNames,
  version: versionField,
  input_schema: schema,
  output_schema: schema,
});

const rule: typeof ruleFields = {
  schema: ruleFields.schema,
  read: (value) =>
    value.at('match').isAbsent ? value.at('match').mustBe('an id pattern') : ruleFields.read(value),
};

const approval = mapping({
  match: list(pattern),
  agents: list(pattern),
  has_effects: flag,
  ...APPROVAL_FIELDS,
});

const period = duration(100, 365 * DAY_MS);

/** Code that nobody has reviewed gets no variables, secrets or model. */
const workspaceGrants: typeof permissionsField = {
  schema: permissionsField.schema,
  read: (value) => {
    value.checkKeys(['read', 'write', 'network', 'browser']);
    return permissionsField.read(value);
  },
};

const workspaces = mapping({
  permissions: workspaceGrants,
  packages: mapping({ python: packageNames, node: packageNames }),
  timeout,
  memory,
  size: size(MB),
  idle: period,
  expires: period,
  calls: integer(0, 100_000),
  per_caller: integer(1, 1_000_000),
  size_per_caller: size(MB),
});

/** Gives the holder of a token with this claim a role, or an agent's skills. */
export type OAuthRule = { claim: string; value: string } & (
  { role: OperatorRole | 'api' } | { agent: string }
);

const word = matching(/\S/, 'text');
const oauthFields = mapping({
  claim: word,
  value: word,
  role: choice(...OPERATOR_ROLES, 'api'),
  agent: word,
});

const oauthRule: Field<OAuthRule> = {
  schema: oauthFields.schema,
  read: (entry) => {
    const { claim, value, role, agent } = oauthFields.read(entry) ?? {};
    if (claim && value && role && !agent) return { claim, value, role };
    if (claim && value && agent && !role) return { claim, value, agent };
    return void entry.report('error', 'a rule needs claim, value, and either role or agent');
  },
};

const policyFile = mapping({
  oauth: list(oauthRule),
  workspaces,
  caps,
  private_addresses: list(address),
  skills: list(rule),
  approvals: list(approval),
});

export type Caps = FieldValue<typeof caps>;
export type WorkspaceRule = FieldValue<typeof workspaces>;
export type SkillRule = FieldValue<typeof rule>;
export type ApprovalEntry = FieldValue<typeof approval>;
type PolicyFile = FieldValue<typeof policyFile>;

/** Throws on any problem, including warnings: ignoring a misspelled cap would leave it unenforced. */
export function readPolicyFile(file: string): PolicyFile {
  const report = new Report();
  const root = Value.read(file, report, () => parseYamlDocument(decodeText(readBytes(file))));
  if (root) rejectMissingValues(root);
  const policy = root && !root.isAbsent ? policyFile.read(root) : {};
  const problems = report.problems.map((problem) =>
    formatProblem({ ...problem, severity: 'error', message: problem.message.replace(/ is ignored$/, '') }),
  );
  if (!policy || problems.length > 0) throw new Error(`The policy file is invalid:\n${problems.join('\n')}`);
  return policy;
}

/** A file that is empty or ends after a key is usually half written. Reading it would lift every cap. */
function rejectMissingValues(root: Value): void {
  const setsNothing =
    root.isAbsent || (isJsonObject(root.json) && root.keys.every((key) => root.at(key).isAbsent));
  if (setsNothing)
    return void root.report('error', 'the file sets nothing; write "caps: {}" to have no caps');
  const caps = root.at('caps');
  const values = root.keys.includes('caps') ? [caps, ...caps.keys.map((key) => caps.at(key))] : [];
  for (const value of values.filter(({ isAbsent }) => isAbsent))
    value.report('error', 'a value is missing; set it, or remove the key');
}

function readBytes(file: string): Buffer {
  try {
    return readFileSync(file);
  } catch (error) {
    throw new Error(`The policy file cannot be read: ${messageOf(error)}`, { cause: error });
  }
}
