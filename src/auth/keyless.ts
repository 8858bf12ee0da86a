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

/** A web page can reach loopback through a name that it controls, or by a request from its own origin. */
export function isCrossOrigin({ host = '', origin }: IncomingHttpHeaders): boolean {
  return !isLoopback(host.replace(/:\d+$/, '')) || (origin !== undefined && origin !== `http://${host}`);
}

/** A proxy on this machine makes the whole world look local. */
export function isForwarded(headers: IncomingHttpHeaders): boolean {
  return FORWARDING_HEADERS.some((name) => headers[name] !== undefined);
}
