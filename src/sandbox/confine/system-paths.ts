import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { isWithin, realPath } from '../../core/files.ts';

/** All of /proc would show the server's command line. */
export const PROC_FILES = ['/proc/cpuinfo', '/proc/stat', '/proc/meminfo', '/proc/loadavg', '/proc/uptime'];

/** Not all of /usr: applications are often deployed in /usr/src or /usr/local/<name>, with their secrets. */
const SOFTWARE = ['/', '/usr', '/usr/local'].flatMap((prefix) =>
  ['bin', 'sbin', 'lib', 'lib32', 'lib64', 'libexec', 'share', 'include'].map((name) => join(prefix, name)),
);

/** Public settings that the C library, TLS, time zones and fonts need. /etc/ssl/private is not among them. */
const SETTINGS = [
  ...['ld.so.cache', 'alternatives', 'localtime', 'timezone', 'os-release', 'debian_version'],
  ...['passwd', 'group', 'nsswitch.conf', 'mime.types', 'fonts'],
  ...['hosts', 'host.conf', 'resolv.conf', 'gai.conf', 'services', 'protocols'],
  ...['ssl/certs', 'ssl/cert.pem', 'ssl/openssl.cnf', 'ca-certificates', 'crypto-policies'],
  ...['pki/tls/certs', 'pki/tls/openssl.cnf', 'pki/ca-trust', 'gitconfig'],
].map((name) => join('/etc', name));

/** Debian keeps parts of these packages in /etc, under names that hold their versions. */
const PACKAGE_SETTINGS = /^(python3[\d.]*|perl|java-\d.*|ImageMagick-\d|matplotlibrc|magic|papersize)$/;

const DEVICES = ['/dev/urandom', '/dev/random', '/dev/zero', '/sys/devices/system/cpu'];

export const ALWAYS_WRITABLE = ['/dev/null'];

/** What every worker may read, less the `hidden` folders, should one of them lie among the system's. */
export function systemPaths(hidden: readonly string[]): string[] {
  const software = new Set(SOFTWARE.filter(existsSync).map(realPath));
  const secrets = hidden.map(realPath);
  const packages = readdirSync('/etc').filter((name) => PACKAGE_SETTINGS.test(name));
  const settings = [...SETTINGS, ...packages.map((name) => join('/etc', name)), ...DEVICES, ...PROC_FILES];
  return [...[...software].flatMap((folder) => without(folder, secrets)), ...settings];
}

export function isSystemPath(path: string): boolean {
  return SOFTWARE.some((folder) => isWithin(path, folder));
}

/** Landlock can only grant, so a hole in a folder is made by granting everything around it. */
function without(path: string, secrets: readonly string[]): string[] {
  if (secrets.includes(path)) return [];
  if (!secrets.some((secret) => isWithin(secret, path)) || !existsSync(path)) return [path];
  return readdirSync(path, { withFileTypes: true })
    .filter((entry) => !entry.isSymbolicLink())
    .flatMap((entry) => without(join(path, entry.name), secrets));
}
