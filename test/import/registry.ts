import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { create } from 'tar';
import { packageRoot } from '../../src/core/files.ts';
import { listenOnLoopback } from '../support/loopback.ts';

const readJson = (...path: string[]) => JSON.parse(readFileSync(join(...path), 'utf8'));

/** An npm registry that serves the project's own installed packages, and those in the folders of `extra`. */
export async function startRegistry(extra: string[] = []) {
  const installed = Object.keys(readJson(packageRoot, 'package-lock.json').packages);
  const server = createServer((request, response) => {
    const [name = '', file] = decodeURIComponent(request.url!).slice(1).split('/-/');
    const own = installed.filter((path) => path.endsWith(`node_modules/${name}`));
    const releases = [...own.map((path) => join(packageRoot, path)), ...extra]
      .map((folder) => ({ folder, manifest: readJson(folder, 'package.json') }))
      .filter(({ manifest }) => manifest.name === name);
    const release = releases.find(({ manifest }) => file === `${manifest.version}.tgz`);
    if (release) {
      const filter = (path: string) => !/node_modules|\.map$|\.d\.[cm]?ts$/.test(path);
      return void create({ cwd: release.folder, prefix: 'package', gzip: { level: 1 }, filter }, ['.']).pipe(
        response,
      );
    }
    const versions = releases.map(({ manifest }) => [
      manifest.version,
      { ...manifest, dist: { tarball: `${url}/${name}/-/${manifest.version}.tgz` } },
    ]);
    const packument = {
      name,
      versions: Object.fromEntries(versions),
      'dist-tags': { latest: versions.at(-1)?.[0] },
    };
    response.writeHead(versions.length > 0 ? 200 : 404).end(JSON.stringify(packument));
  });
  const url = `http://127.0.0.1:${await listenOnLoopback(server)}`;
  return { env: { npm_config_registry: url }, close: () => void server.close() };
}
