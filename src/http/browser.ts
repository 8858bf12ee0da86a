import { parseCookie, stringifySetCookie } from 'cookie';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { Failure } from '../core/errors.ts';

/** A cookie that scripts cannot read. `baseUrl` is the public URL, or ''. */
export class Cookie {
  constructor(
    private readonly name: string,
    private readonly sameSite: 'strict' | 'lax',
  ) {}

  read(request: FastifyRequest, baseUrl: string): string | undefined {
    const { cookie } = request.headers;
    return cookie ? parseCookie(cookie)[this.#scope(request, baseUrl).name] : undefined;
  }

  set(reply: FastifyReply, baseUrl: string, value: string, expiresAt: number): void {
    const maxAge = Math.max(0, Math.round((expiresAt - Date.now()) / 1000));
    const cookie = {
      ...this.#scope(reply.request, baseUrl),
      value,
      maxAge,
      httpOnly: true,
      sameSite: this.sameSite,
    };
    reply.header('set-cookie', stringifySetCookie(cookie));
  }

  clear(reply: FastifyReply, baseUrl: string): void {
    this.set(reply, baseUrl, '', 0);
  }

  #scope(request: FastifyRequest, baseUrl: string): { name: string; path: string; secure: boolean } {
    const path = baseUrl ? new URL(baseUrl).pathname : '/';
    const url = serviceUrl(request, baseUrl);
    const secure = url.startsWith('https:');
    // The prefix stops other subdomains from planting a cookie. The port keeps two services on one host apart.
    const prefix = secure && path === '/' ? '__Host-' : '';
    const port = /^\w+:\/\/[^/]*:(\d+)(\/|$)/.exec(url)?.[1];
    return { name: `${prefix}${this.name}${port ? `_${port}` : ''}`, path, secure };
  }
}

/** The service's URL as this client sees it, without a trailing slash. */
export function serviceUrl({ protocol, host }: FastifyRequest, baseUrl: string): string {
  return baseUrl || `${protocol}://${host}`;
}

/**
 * Refuses a request that another site made the browser send. `SameSite` is not enough, since it treats other ports
 * and subdomains as the same site. Browsers send `Sec-Fetch-Site` only to HTTPS and loopback, but `Origin` with every
 * request that can change something.
 */
export function requireSameOrigin(request: FastifyRequest, baseUrl: string): void {
  const { origin, 'sec-fetch-site': site } = request.headers;
  const isRead = request.method === 'GET' || request.method === 'HEAD';
  const isOwn = site
    ? site === 'same-origin' || (site === 'none' && isRead)
    : origin === undefined
      ? isRead
      : `${serviceUrl(request, baseUrl)}/`.startsWith(`${origin}/`);
  if (!isOwn) throw new Failure('PERMISSION_DENIED', "A session works only from the service's own pages.");
}
