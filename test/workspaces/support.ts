import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inject } from 'vitest';
import { codeSkill, tempFolder } from '../support/files.ts';
import { type clientOf, startService, type TestOptions } from '../support/service.ts';

export const cannotConfine = !inject('canConfine');

export const SKILLS = {
  ...codeSkill(
    'add',
    `import { SkillError } from 'skillhost';
     export function run({ a, b }) {
       if (a === 13) throw new SkillError('13 is unlucky.', 'UNLUCKY');
       return { sum: a + b };
     }`,
    `input_schema: {type: object, properties: {a: {type: integer}, b: {type: integer, default: 0}}, required: [a]}
output_schema: {type: object, properties: {sum: {type: integer}}, required: [sum]}`,
  ),
  ...codeSkill(
    'who-am-i',
    'export const run = (input, ctx) => ({ input, context: ctx.context, tokenLength: ctx.secrets.token?.length ?? 0 });',
    'permissions: {secrets: [token], env: [GRANTED]}',
  ),
  ...codeSkill('hidden', 'export const run = () => 1;', 'internal: true'),
  'notes/SKILL.md': '---\nname: notes\ndescription: Takes notes.\n---\nRun scripts/shout.py.\n',
  'notes/scripts/shout.py': 'import sys\nprint(sys.argv[1].upper())\n',
  'notes/config.json': '{"password": "private"}',
  'notes/.env': 'KEY=private',
};

export function startWithWorkspaces({ policy, ...options }: TestOptions & { policy?: string } = {}) {
  const file = join(tempFolder(), 'policy.yaml');
  writeFileSync(file, policy ?? 'caps: {}');
  const settings = { workspaces: true, policy: file, ...options.settings };
  return startService({ skills: SKILLS, ...options, settings });
}

type Client = Pick<ReturnType<typeof clientOf>, 'request'>;

export async function createWorkspace(client: Client, body: object = {}, headers?: Record<string, string>) {
  const created = await client.request('POST', '/v1/workspaces', body, headers);
  if (created.status !== 201) throw new Error(JSON.stringify(created.body));
  return workspaceAt(client, created.body.id, headers);
}

export function workspaceAt({ request }: Client, id: string, headers?: Record<string, string>) {
  const send = (method: string, path = '', body?: unknown) =>
    request(method, `/v1/workspaces/${id}${path}`, body, headers);
  const run = async (language: string, code: string, rest: object = {}) =>
    (await send('POST', '/run', { language, code, ...rest })).body;
  /** What the code printed. Throws unless it succeeded. */
  const output = async (language: string, code: string, rest?: object): Promise<string> => {
    const result = await run(language, code, rest);
    if (result.data?.exit_code !== 0) throw new Error(JSON.stringify(result));
    return result.data.stdout.trimEnd();
  };
  const paths = async (): Promise<string[]> =>
    (await send('GET', '/files')).body.files.map(({ path }: any) => path);
  return { id, send, run, output, paths };
}
