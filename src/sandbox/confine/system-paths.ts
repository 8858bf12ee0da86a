import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { isWithin, realPath } from '../../core/files.ts';

/** Only these files, because access to all of /proc would expose the server's command line. */
export const PROC_FILES = [
  '/proc/cpuinfo',
  '/proc/stat',
  '/proc/meminfo',
  '/proc/loadavg',
  '/proc/uptime',
  '/proc/sys/fs/inotify/max_user_watches',
];

/**
 * Excludes the rest of /usr, because applications and their excluded are often deployed in /usr/src or
 * /usr/local/<name>.
 */
const SOFTWARE = ['/', '/usr', '/usr/local'].flatMap((prefix) =>
  ['bin', 'sbin', 'lib', 'lib32', 'lib64', 'libexec', 'share', 'include'].map((name) => join(prefix, name)),
);

/** Public configuration needed by the C library, TLS, time zones and fonts. Excludes /etc/ssl/private. */
const SETTINGS = [
  ...['ld.so.cache', 'alternatives', 'localtime', 'timezone', 'os-release', 'debian_version'],
  ...['passwd', 'group', 'nsswitch.conf', 'mime.types', 'fonts'],
  ...['hosts', 'host.conf', 'resolv.conf', 'gai.conf', 'services', 'protocols'],
  ...['ssl/certs', 'ssl/cert.pem', 'ssl/openssl.cnf', 'ca-certificates', 'crypto-policies'],
  ...['pki/tls/certs', 'pki/tls/openssl.cnf', 'pki/ca-trust', 'gitconfig'],
].map((name) => join('/etc', name));

/** Debian stores parts of these packages in /etc, often under versioned names. */
const PACKAGE_SETTINGS =
  /^(python3[\d.]*|perl|java-\d.*|ImageMagick-\d|matplotlibrc|magic|papersize|libreoffice|chromium(\.d)?)$/;

/** Data that Debian generates when LibreOffice and fonts are installed. */
const PACKAGE_DATA = ['/var/lib/libreoffice', '/var/spool/libreoffice', '/var/cache/fontconfig'];

const DEVICES = ['/dev/urandom', '/dev/random', '/dev/zero', '/sys/devices/system/cpu'];

export const ALWAYS_WRITABLE = ['/dev/null'];

/** The system paths that every worker may read, excluding any `hidden` folder inside them. */
export function systemPaths(hidden: readonly string[]): string[] {
  const software = new Set(SOFTWARE.filter(existsSync).map(realPath));
  const excluded = hidden.map(realPath);
  const packages = readdirSync('/etc').filter((name) => PACKAGE_SETTINGS.test(name));
  const settings = [
    ...SETTINGS,
    ...packages.map((name) => join('/etc', name)),
    ...PACKAGE_DATA,
    ...DEVICES,
    ...PROC_FILES,
  ];
  return [...[...software].flatMap((folder) => without(folder, excluded)), ...settings];
}

export function isSystemPath(path: string): boolean {
  return SOFTWARE.some((folder) => isWithin(path, folder));
}

/** Landlock has no deny rules, so a subfolder is excluded by granting each of its siblings instead. */
function without(path: string, excluded: readonly string[]): string[] {
  if (excluded.includes(path)) return [];
  if (!excluded.some((folder) => isWithin(folder, path)) || !existsSync(path)) return [path];
  return readdirSync(path, { withFileTypes: true })
    .filter((entry) => !entry.isSymbolicLink())
    .flatMap((entry) => without(join(path, entry.name), excluded));
}
