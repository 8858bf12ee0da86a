import type { HostGrant } from '../../skill/skill.ts';

/** A host grant, read. It is `host`, `*.host` or `*`, perhaps with a port, or a URL. */
export interface HostRule {
  /** As `URL` spells it: lower case, punycode, IPv6 in brackets. */
  hostname: string;
  /** Absent: any. */
  port?: number;
  protocol?: string;
  /** Without a closing slash, so empty for the whole host. */
  path: string;
  methods: readonly string[];
}

/** Nothing for what is not a host, such as a `${VAR}` that was not set. */
export function parseHostRule({ host, methods }: HostGrant): HostRule | undefined {
  const isUrl = /^https?:\/\//i.test(host);
  const text = isUrl ? host : `http://${host}`;
  if (host.includes('${') || !URL.canParse(text)) return undefined;
  const url = new URL(text);
  // Read from the text, because `URL` drops a port that is its scheme's default.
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

/** Whether `wide` reaches every address that `narrow` does, whatever their methods. */
export function coversAddress(wide: HostRule, narrow: HostRule): boolean {
  return (
    matchesHostname(wide.hostname, narrow.hostname) &&
    (wide.port === undefined || wide.port === narrow.port) &&
    (wide.protocol === undefined || wide.protocol === narrow.protocol) &&
    // A server may decode %2F and only then resolve `..`.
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

function hostnameOf(url: URL): string {
  return decodeURIComponent(url.hostname).replace(/\.$/, '');
}

function portOf(url: URL): number {
  return Number(url.port || (url.protocol === 'https:' ? 443 : 80));
}
