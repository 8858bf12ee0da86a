import type { IncomingHttpHeaders } from 'node:http';

const LOOPBACK = /^(localhost|127(\.\d{1,3}){3}|::1|\[::1\])$/i;
const FORWARDING_HEADERS = [
  'forwarded',
  'x-forwarded-for',
  'x-forwarded-host',
  'x-forwarded-proto',
  'x-real-ip',
  'via',
];

export function isLoopback(host: string): boolean {
  return LOOPBACK.test(host);
}

/** Detects a request from a web page, which can reach loopback by DNS rebinding or by a cross-origin request. */
export function isCrossOrigin({ host = '', origin }: IncomingHttpHeaders): boolean {
  return !isLoopback(host.replace(/:\d+$/, '')) || (origin !== undefined && origin !== `http://${host}`);
}

/** Behind a proxy on this machine, remote clients appear to be local. */
export function isForwarded(headers: IncomingHttpHeaders): boolean {
  return FORWARDING_HEADERS.some((name) => headers[name] !== undefined);
}
