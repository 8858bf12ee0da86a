import { existsSync } from 'node:fs';
import { Failure, type FailureOptions } from '../../core/errors.ts';
import { isJsonObject, type Json } from '../../core/json.ts';
import { megabytes } from '../../core/units.ts';
import type { Thrown } from '../../guest/protocol.ts';
import { isWithin } from '../../core/paths.ts';
import { folderFull } from '../folders/size.ts';
import { CALL_LIMITS } from '../limits.ts';
import type { Program } from '../program/program.ts';
import { optionalText } from './untrusted.ts';

const CODE = /^[A-Z][A-Z0-9_]{1,63}$/;
const REFUSALS = ['EACCES', 'EPERM'];
const NETWORK_ERRORS = /^(ECONN|ENET|EHOST|ETIMEDOUT$)/;
const PACKAGE_IN_PATH = /.*\/node_modules\/((?:@[^/]+\/)?[^/]+)/;

type Verdict = [code: string, message: string, options?: FailureOptions];

/** What an error in a skill's code means to its caller. The message is not yet fit to show. */
export function judgeThrown(thrown: Thrown, program: Program, root: string): Verdict {
  const { code, errno = '', cause, path, retryable } = thrown;
  const message = thrown.whileLoading ? `The skill could not be loaded: ${thrown.message}` : thrown.message;
  const transient = retryable === true ? 'retryable' : undefined;
  if (code) return [...withCode(code, message), { transient }];
  if (cause === 'memory') return verdictOf(outOfMemory(program));
  if (cause === 'result-size')
    return ['RESOURCE_EXCEEDED', `The result passed its limit of ${megabytes(CALL_LIMITS.resultBytes)}.`];
  if (errno === 'EFBIG') return verdictOf(folderFull());
  if (errno === 'ENOSPC' || errno === 'EDQUOT') return ['RESOURCE_EXCEEDED', 'The disk is full.'];

  const refused = REFUSALS.includes(errno);
  // Node looks above the data folder too, and may find a package there that the skill cannot read.
  const unreadable = refused && thrown.whileLoading ? PACKAGE_IN_PATH.exec(path ?? '')?.[1] : undefined;
  const missing = thrown.missingModule ?? unreadable;
  if (missing) return ['UNAVAILABLE', missingModule(missing, program)];
  if (program.offline && (cause === 'lookup' || (cause === 'socket' && refused)))
    return ['PERMISSION_DENIED', NO_SOCKETS];
  if (refused) return ['PERMISSION_DENIED', `${message}. ${grantFor(path, program, root)}`];
  if (thrown.missingVariable) return unseenVariable(thrown.missingVariable, program);
  const onNetwork = cause === 'lookup' || NETWORK_ERRORS.test(errno);
  return ['EXEC_FAILED', message, { transient: transient ?? (onNetwork ? 'network' : undefined) }];
}

/** A handler may also fail by returning `{success: false, error_code, error_message}`. */
export function returnedFailure(data: Json): Thrown | undefined {
  if (!isJsonObject(data) || data.success !== false) return undefined;
  const [code, message] = [data.error_code, data.error_message].map(optionalText);
  if (!code && !message) return undefined;
  return { code, message: message ?? 'The skill reported a failure.', retryable: data.retryable === true };
}

export function outOfMemory({ skill }: Program): Failure {
  const limit = megabytes(skill.memoryBytes);
  return new Failure(
    'RESOURCE_EXCEEDED',
    `The skill passed its memory limit of ${limit}, set by \`memory\`.`,
  );
}

const NO_SOCKETS =
  'The skill may not open sockets. Use ctx.fetch and add the host to permissions.network, ' +
  'or set permissions.network: true.';

function verdictOf({ code, message }: Failure): Verdict {
  return [code, message];
}

function withCode(code: string, message: string): [string, string] {
  // `OK` is how metrics count a success.
  if (CODE.test(code) && code !== 'OK') return [code, message];
  return ['EXEC_FAILED', `${message} (${code}: an error's code must be written LIKE_THIS, and not be OK)`];
}

function missingModule(name: string, { skill, setup }: Program): string {
  const file = Object.values(setup.entries).some((entry) => entry?.endsWith('.py'))
    ? 'requirements.txt'
    : 'package.json';
  return `The module ${name} is not installed. Add it to ${file} unless it is declared already, and run: skillhost deps ${skill.id}`;
}

function unseenVariable(name: string, { skill }: Program): Verdict {
  return skill.permissions.env.includes(name)
    ? ['UNAVAILABLE', `The variable ${name} is not set for the service.`]
    : ['PERMISSION_DENIED', `The skill may not see the variable ${name}. Add it to permissions.env.`];
}

function grantFor(path: string | undefined, { launch, setup }: Program, root: string): string {
  if (!path) return 'The sandbox does not allow this.';
  if (isWithin(path, root) || path.startsWith('./'))
    return 'chmod does nothing in a skill: give a file its mode when you create it, or run it through its interpreter.';
  if (isWithin(path, setup.codeDir)) return 'A skill cannot change its own files: write to ctx.workdir.';
  const [readable, writable] = [launch.granted?.read, launch.granted?.write].map((grants) =>
    grants?.find((grant) => isWithin(path, grant)),
  );
  if (writable && !existsSync(writable))
    return 'A grant is for what exists: create it first, or add the folder above it to permissions.write.';
  return readable
    ? 'To change it, add its folder to permissions.write.'
    : 'Add its folder to permissions.read, or to permissions.write to change it.';
}
