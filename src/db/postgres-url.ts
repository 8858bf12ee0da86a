import { existsSync, readFileSync } from 'node:fs';
import { homedir, userInfo } from 'node:os';
import { join } from 'node:path';
import { unescape } from 'node:querystring';
import type { ConnectionOptions } from 'node:tls';
import type { ClientConfig } from 'pg';
import { STORE_LIMITS } from './limits.ts';

/** Each libpq parameter that is used, and the environment variable that supplies its default. */
const VARIABLES = {
  host: 'PGHOST',
  hostaddr: 'PGHOSTADDR',
  port: 'PGPORT',
  dbname: 'PGDATABASE',
  user: 'PGUSER',
  password: 'PGPASSWORD',
  options: 'PGOPTIONS',
  application_name: 'PGAPPNAME',
  connect_timeout: 'PGCONNECT_TIMEOUT',
  channel_binding: 'PGCHANNELBINDING',
  sslmode: 'PGSSLMODE',
  sslrootcert: 'PGSSLROOTCERT',
  sslcert: 'PGSSLCERT',
  sslkey: 'PGSSLKEY',
  sslcrl: 'PGSSLCRL',
  sslnegotiation: 'PGSSLNEGOTIATION',
} as const;

type Parameters = Partial<Record<keyof typeof VARIABLES | 'ssl' | 'sslpassword', string>>;

/** Ignoring one of these would connect to another server, or with weaker checks than were asked for. */
const UNSUPPORTED = ['service', 'passfile', 'requirepeer', 'require_auth', 'sslcrldir'];

const URL_PARTS = /^postgres(?:ql)?:\/\/(?:([^/:]*)(?::([^/]*))?@)?([^/?]*)(?:\/([^?]*))?(?:\?(.*))?$/;
const HOST_AND_PORT = /^(?:\[(.*)\]|([^:]*))(?::(.*))?$/;

/**
 * Reads a URL as libpq does, and returns the connections to try, in order: each host, with and without TLS as
 * `sslmode` says. The driver's own parser takes one host, and has no fallback between TLS and plain connections.
 */
export function connectionsOf(url: string, env: NodeJS.ProcessEnv = process.env): ClientConfig[] {
  const parameters = parseUrl(url);
  for (const name of Object.keys(VARIABLES) as (keyof typeof VARIABLES)[])
    parameters[name] ||= env[VARIABLES[name]];
  const { host, hostaddr, port = '' } = parameters;
  const common: ClientConfig = {
    user: parameters.user || userInfo().username,
    password: parameters.password,
    database: parameters.dbname,
    options: parameters.options,
    application_name: parameters.application_name || 'skillhost',
    connectionTimeoutMillis: Number(parameters.connect_timeout) * 1000 || STORE_LIMITS.postgresConnectMs,
    enableChannelBinding: parameters.channel_binding !== 'disable',
    sslnegotiation: parameters.sslnegotiation as ClientConfig['sslnegotiation'],
  };
  const names = host?.split(',') ?? [];
  const ports = port.split(',');
  return (hostaddr || host || 'localhost,/var/run/postgresql').split(',').flatMap((address, index) => {
    const attempts = address.startsWith('/') ? [false] : tlsAttempts(parameters, hostaddr && names[index]);
    return attempts.map((ssl) => ({
      ...common,
      host: address,
      port: Number(ports[index] ?? port) || 5432,
      ssl,
    }));
  });
}

function parseUrl(url: string): Parameters {
  const parts = URL_PARTS.exec(url);
  if (!parts) throw new Error('its URL must begin with postgres://');
  const [, user = '', password = '', hosts = '', dbname = '', query = ''] = parts;
  const servers = hosts.split(',').map((server) => HOST_AND_PORT.exec(server)!);
  const entries = Object.entries({
    user,
    password,
    dbname,
    host: servers.map(([, ipv6, name]) => ipv6 ?? name).join(),
    port: servers.map((server) => server[3]).join(),
  });
  for (const [, name = '', value = ''] of query.matchAll(/([^&=]+)=([^&]*)/g)) {
    if (UNSUPPORTED.includes(name)) throw new Error(`the URL parameter ${name} is not supported`);
    // Many URL builders write a space as `+`.
    entries.push([name, name === 'options' ? value.replaceAll('+', ' ') : value]);
  }
  return Object.fromEntries(entries.map(([name, value]) => [name, unescape(value)]));
}

function tlsAttempts(parameters: Parameters, servername: string | undefined): (ConnectionOptions | false)[] {
  const { sslrootcert, ssl } = parameters;
  const usesSystemRoots = sslrootcert === 'system';
  const mode = parameters.sslmode || (usesSystemRoots || ssl === 'true' ? 'verify-full' : 'prefer');
  if (mode === 'disable') return [false];
  const ca = usesSystemRoots ? undefined : readTlsFile(sslrootcert, 'root.crt');
  if (mode === 'verify-ca' && !ca) throw new Error('sslmode=verify-ca needs the authority in sslrootcert');
  const tls: ConnectionOptions = {
    ca,
    crl: ca && readTlsFile(parameters.sslcrl, 'root.crl'),
    cert: readTlsFile(parameters.sslcert, 'postgresql.crt'),
    key: readTlsFile(parameters.sslkey, 'postgresql.key'),
    passphrase: parameters.sslpassword,
    // With a root certificate, every mode verifies the chain. Only `verify-full` also checks the host name.
    rejectUnauthorized: mode === 'verify-full' || usesSystemRoots || ca !== undefined,
    ...(mode !== 'verify-full' && !usesSystemRoots && { checkServerIdentity: () => undefined }),
    ...(servername && { servername }),
  };
  if (mode === 'allow') return [false, tls];
  if (mode === 'prefer') return [tls, false];
  if (['require', 'verify-ca', 'verify-full'].includes(mode)) return [tls];
  throw new Error('sslmode must be disable, allow, prefer, require, verify-ca or verify-full');
}

/** A file that was named must exist. The default one in `~/.postgresql` is optional. */
function readTlsFile(path: string | undefined, defaultName: string): string | undefined {
  const file = path || join(homedir(), '.postgresql', defaultName);
  return path || existsSync(file) ? readFileSync(file, 'utf8') : undefined;
}
