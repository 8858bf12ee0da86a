import type { HostGrant } from '../../skill/skill.ts';

/** A parsed host grant: `host`, `*.host` or `*` with an optional port, or a URL. */
export interface HostRule {
  /** Normalised by `URL`: lower case, punycode, IPv6 in brackets. */
  hostname: string;
  /** If absent, any port matches. */
  port?: number;
  protocol?: string;
  /** Has no trailing slash, so it is empty for the whole host. */
  path: string;
  methods: readonly string[];
}

/** Returns undefined if the grant is not a valid host, for example when it contains an unset `${VAR}`. */
export function parseHostRule({ host, methods }: HostGrant): HostRule | undefined {
  const isUrl = /^https?:\/\//i.test(host);
  const text = isUrl ? host : `http://${host}`;
  if (host.includes('${') || !URL.canParse(text)) return undefined;
  const url = new URL(text);
  // Check the original text, because `URL` drops the scheme's default port.
  const hasPort = isUrl || /^[^/]*:\d+(\/|$)/.test(host);
  return {
    hostname: hostnameOf(url),
    path: url.pathname.replace(/\/+$/, ''),
    methods,
    ...(hasPort && { port: portOf(url) }),
    ...(isUrl && { protocol: url.protocol }),
  };
}

/** The narrowest rule that allows this request. */
export function ruleForRequest(url: URL, method: string): HostRule {
  const { protocol, pathname } = url;
  return { hostname: hostnameOf(url), port: portOf(url), protocol, path: pathname, methods: [method] };
}

/** Whether `wide` allows every address that `narrow` allows. Methods are not compared. */
export function coversAddress(wide: HostRule, narrow: HostRule): boolean {
  return (
    matchesHostname(wide.hostname, narrow.hostname) &&
    (wide.port === undefined || wide.port === narrow.port) &&
    (wide.protocol === undefined || wide.protocol === narrow.protocol) &&
    // Reject encoded separators: a server may decode %2F first and then resolve `..`.
    (wide.path === '' ||
      (`${narrow.path}/`.startsWith(`${wide.path}/`) && !/%2f|%5c|\.\./i.test(narrow.path)))
  );
}

export function matchesHostname(pattern: string, hostname: string): boolean {
  return (
    pattern === hostname ||
    pattern === '*' ||
    (pattern.startsWith('*.') && hostname.endsWith(pattern.slice(1)))
  );
}

function hostnameOf({ hostname }: URL): string {
  const name = hostname.includes('%') ? decodeURIComponent(hostname) : hostname;
  return name.endsWith('.') ? name.slice(0, -1) : name;
}

function portOf(url: URL): number {
  return Number(url.port || (url.protocol === 'https:' ? 443 : 80));
}

export function isLoopback(hostname: string): boolean {
  return /^(localhost|127(\.\d{1,3}){3}|::1|\[::1\])$/i.test(hostname);
}
