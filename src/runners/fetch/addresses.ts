import { lookup, type LookupAddress } from 'node:dns';
import { isIP, type LookupFunction } from 'node:net';
import ipaddr from 'ipaddr.js';
import { Failure } from '../../core/errors.ts';
import { coversName } from '../../sandbox/confine/hosts.ts';

/** Keeps requests away from loopback, private and link-local addresses, except those that the policy names. */
export class AddressGuard {
  readonly #names: string[];
  readonly #ranges: [ipaddr.IPv4 | ipaddr.IPv6, number][];

  constructor(allowed: readonly string[]) {
    const isRange = (entry: string): boolean => isIP(entry.split('/')[0] ?? '') !== 0;
    this.#names = allowed.filter((entry) => !isRange(entry));
    this.#ranges = allowed
      .filter(isRange)
      .map((range) =>
        ipaddr.parseCIDR(range.includes('/') ? range : `${range}/${isIP(range) === 4 ? 32 : 128}`),
      );
  }

  /** For a host that is an address, which is never looked up. */
  checkLiteral({ hostname }: URL): void {
    const address = hostname.replace(/^\[|\]$/g, '');
    if (isIP(address) && !this.allows(hostname, address)) throw refusal(hostname);
  }

  /** The socket connects to the very answer that was checked, so a name cannot change its mind in between. */
  readonly lookup: LookupFunction = (hostname, options, answer) =>
    lookup(hostname, { ...options, all: true }, (error, found: LookupAddress[] = []) => {
      const allowed = found.filter(({ address }) => this.allows(hostname, address));
      const [first] = allowed;
      if (!first) answer(error ?? refusal(hostname), []);
      else if (options.all) answer(null, allowed);
      else answer(null, first.address, first.family);
    });

  allows(hostname: string, address: string): boolean {
    // An IPv4 address in IPv6 clothing is judged as itself.
    const parsed = ipaddr.process(address);
    return (
      parsed.range() === 'unicast' ||
      this.#names.some((name) => coversName(name, hostname)) ||
      this.#ranges.some(([range, bits]) => range.kind() === parsed.kind() && parsed.match(range, bits))
    );
  }
}

function refusal(hostname: string): Failure {
  return new Failure(
    'PERMISSION_DENIED',
    `${hostname} is a private address. Name the address itself in permissions.network, ` +
      "or have the operator add it to the policy file's private_addresses.",
  );
}
