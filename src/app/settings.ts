import { delimiter, resolve } from 'node:path';
import { withFileVariables } from '../auth/variables.ts';

export interface Settings {
  skills: string[];
  data: string;
  policy?: string;
  sandbox: 'on' | 'off';
  workspaces?: boolean;
  databaseUrl?: string;
  maxWorkers?: number;
  maxMemory?: number;
  idleSeconds?: number;
  logLevel: string;
  host: string;
  port: number;
  publicUrl?: string;
  allowedOrigins?: string[];
  trustProxy?: boolean | string;
  role: 'all' | 'api' | 'worker';
  rateLimit?: number;
  jobConcurrency?: number;
  jobBacklog?: number;
  drainSeconds: number;
}

/** Command-line values, by setting name. */
export type Flags = Partial<Record<keyof Settings, string | string[] | boolean>>;

interface Setting<Value> {
  /** The flag's argument, as help shows it. */
  value: string;
  help: string;
  default?: string;
  parse(text: string): Value;
}

export const SETTINGS: { [Name in keyof Settings]-?: Setting<Settings[Name]> } = {
  skills: {
    value: '<dir>',
    help: 'a folder of skills; repeat for several',
    default: './skills',
    parse: folders,
  },
  data: { value: '<dir>', help: 'the data folder', default: './.skillhost', parse: resolve },
  policy: { value: '<file>', help: 'caps on what skills may ask for', parse: resolve },
  sandbox: {
    value: '<on|off>',
    help: 'off runs skills unconfined',
    default: 'on',
    parse: oneOf('on', 'off'),
  },
  workspaces: {
    value: '[on|off]',
    help: 'let callers run their own code',
    parse: (text) => ['on', 'true', '1'].includes(oneOf('on', 'off', 'true', 'false', '1', '0')(text)),
  },
  databaseUrl: { value: '<url>', help: 'keep state in PostgreSQL', parse: url('postgres:', 'postgresql:') },
  maxWorkers: { value: '<count>', help: 'the cap on worker processes', parse: integer(1, 10_000) },
  idleSeconds: { value: '<seconds>', help: 'how long an idle worker is kept', parse: integer(1, 31_536_000) },
  maxMemory: {
    value: '<megabytes>',
    help: 'the memory for the service and its workers',
    parse: integer(128, 100_000_000),
  },
  logLevel: {
    value: '<level>',
    help: 'debug, info, warn, error or silent',
    default: 'info',
    parse: oneOf('debug', 'info', 'warn', 'error', 'silent'),
  },
  host: { value: '<address>', help: 'the address to listen on', default: '127.0.0.1', parse: String },
  port: { value: '<port>', help: 'the port; 0 picks a free one', default: '8080', parse: integer(0, 65_535) },
  publicUrl: { value: '<url>', help: 'where callers reach the service', parse: url('http:', 'https:') },
  allowedOrigins: {
    value: '<origins>',
    help: 'web pages that may call /mcp, separated by commas',
    parse: origins,
  },
  trustProxy: { value: '[addresses]', help: "trust these proxies' forwarding headers", parse: trueOrText },
  role: { value: '<role>', help: 'all, api or worker', default: 'all', parse: oneOf('all', 'api', 'worker') },
  rateLimit: { value: '<count>', help: 'requests a second for each key', parse: integer(1, 1_000_000) },
  jobConcurrency: { value: '<count>', help: 'jobs that run at once', parse: integer(1, 10_000) },
  jobBacklog: { value: '<count>', help: 'jobs that may wait', parse: integer(1, 10_000_000) },
  drainSeconds: {
    value: '<seconds>',
    help: 'how long shutdown waits for calls',
    default: '30',
    parse: integer(0, 86_400),
  },
};

export function flagOf(name: string): string {
  return `--${name.replace(/[A-Z]/g, '-$&').toLowerCase()}`;
}

export function variableOf(name: string): string {
  return `SKILLHOST_${name.replace(/[A-Z]/g, '_$&').toUpperCase()}`;
}

/** Precedence: the flag, then its environment variable, then the default. */
export function readSettings(flags: Flags, variables: NodeJS.ProcessEnv): Settings {
  const env = withFileVariables(variables);
  const entries = Object.entries(SETTINGS).map(([name, setting]: [string, Setting<unknown>]) => {
    const flag = flags[name as keyof Settings];
    const text =
      flag === undefined ? env[variableOf(name)] || setting.default : [flag].flat().join(delimiter);
    try {
      return [name, text === undefined ? undefined : setting.parse(text)];
    } catch (error) {
      const source = flag === undefined ? variableOf(name) : flagOf(name);
      throw new Error(`${source} must be ${(error as Error).message}.`, { cause: error });
    }
  });
  return Object.fromEntries(entries) as Settings;
}

function folders(text: string): string[] {
  return text
    .split(delimiter)
    .filter(Boolean)
    .map((folder) => resolve(folder));
}

function origins(text: string): string[] {
  return text.split(',').map((item) => new URL(url('https:', 'http:')(item.trim())).origin);
}

function trueOrText(text: string): boolean | string {
  return /^(true|1|false|0)$/.test(text) ? text === 'true' || text === '1' : text;
}

function oneOf<Choice extends string>(...choices: Choice[]): (text: string) => Choice {
  return (text) => {
    if (!choices.includes(text as Choice)) throw new Error(`one of ${choices.join(', ')}`);
    return text as Choice;
  };
}

function integer(min: number, max: number): (text: string) => number {
  return (text) => {
    if (!/^\d+$/.test(text) || +text < min || +text > max)
      throw new Error(`a whole number from ${min} to ${max}`);
    return +text;
  };
}

function url(...protocols: string[]): (text: string) => string {
  return (text) => {
    if (!protocols.some((protocol) => text.startsWith(`${protocol}//`)))
      throw new Error(`a URL that starts with ${protocols[0]}//`);
    return text.replace(/\/+$/, '');
  };
}
