import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { builtFile } from '../../core/files.ts';
import type { App } from '../request.ts';

const FILES = {
  '': 'text/html; charset=utf-8',
  'main.js': 'text/javascript; charset=utf-8',
  'styles.css': 'text/css; charset=utf-8',
  'icon.svg': 'image/svg+xml',
};

const HEADERS = {
  'content-security-policy': [
    "default-src 'none'",
    ...['script', 'style', 'img', 'connect'].map((kind) => `${kind}-src 'self'`),
    ...['base-uri', 'form-action', 'frame-ancestors', 'trusted-types'].map(
      (directive) => `${directive} 'none'`,
    ),
    // With no policy allowed, the browser refuses every string that a script tries to use as markup.
    "require-trusted-types-for 'script'",
  ].join('; '),
  'x-content-type-options': 'nosniff',
  'cache-control': 'no-cache',
};

const options = { config: { access: 'public' }, schema: { hide: true } } as const;

/** Serves the console's files. It gets all its data from the public API. */
export function consoleRoutes(app: App, baseUrl: string): void {
  // A relative location keeps a proxy's path prefix.
  for (const path of ['/', '/console'])
    app.get(path, options, ({ url }, reply) =>
      reply.redirect(`${baseUrl || '.'}/console/${/\?[!-~]*$/.exec(url)?.[0] ?? ''}`),
    );

  for (const [name, type] of Object.entries(FILES)) {
    let file: { content: Buffer; etag: string } | undefined;
    app.get(`/console/${name}`, options, async ({ headers }, reply) => {
      if (!file) {
        const content = await readFile(builtFile(`console/${name || 'index.html'}`));
        file = { content, etag: `"${createHash('sha256').update(content).digest('base64url')}"` };
      }
      reply.headers({ ...HEADERS, etag: file.etag });
      return headers['if-none-match']?.includes(file.etag)
        ? reply.code(304).send()
        : reply.type(type).send(file.content);
    });
  }
}
