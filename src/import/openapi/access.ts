/** Decides where an operation's requests go, and which credential the server adds to them. */
import type { Json, JsonObject } from '../../core/json.ts';
import { isLoopback } from '../../sandbox/confine/hosts.ts';
import { listOf, objectOf } from '../../schema/keywords.ts';
import { quote } from '../../schema/values.ts';
import { HEADER_NAME } from '../../skill/manifest.ts';
import { type ApiDocument, textIn, Unsupported } from './document.ts';
import type { Operation } from './operations.ts';

export interface AccessOptions {
  /** Replaces the document's servers. */
  baseUrl?: string;
  /** `${VAR}` or `${secrets.NAME}`. */
  credential?: string;
}

export interface Access {
  /** Without a trailing slash. */
  baseUrl: string;
  grant: JsonObject;
  /** The parameter that the grant fills, and that callers therefore cannot set. */
  filled?: { in: string; name: string };
  notes: string[];
}

const KEY_NAME = /^(?:authorization|(?:x-)?(?:api[_-]?key|(?:access|api|auth)[_-]?token))$/i;

/** Throws `Unsupported`. */
export function accessFor(document: ApiDocument, operation: Operation, options: AccessOptions): Access {
  const server = options.baseUrl ? new URL(options.baseUrl) : serverOf(document, operation);
  const access = {
    baseUrl: server.origin + server.pathname.replace(/\/+$/, ''),
    // With a path, the grant would refuse the encoded slashes that a parameter may contain.
    grant: { host: server.origin, methods: [operation.method] },
  };
  const { credential } = options;
  const { components, securityDefinitions, security } = document.root;
  const schemes = objectOf(objectOf(components).securitySchemes ?? securityDefinitions);
  const requirements = operation.definition.security ?? security;
  const alternatives = listOf(requirements).map((each) => Object.keys(objectOf(each)));
  // Many documents have no security scheme, and list the credential as a parameter.
  const keyParameter = operation.parameters.find(({ name, in: place }) => place !== 'path' && KEY_NAME.test(textIn(name)));
  if (!credential) {
    const isNeeded =
      (alternatives.length > 0 && alternatives.every((names) => names.length > 0)) ||
      keyParameter?.required === true;
    return { ...access, notes: isNeeded ? ['The API expects a credential: use --auth-env or --auth-secret.'] : [] };
  }
  // Only an empty list on the operation itself is a clear statement. Many documents never mention their token.
  if (operation.definition.security && alternatives.flat().length === 0) return { ...access, notes: [] };
  if (!options.baseUrl && server.protocol === 'http:' && !isLoopback(server.hostname))
    throw new Unsupported(`The credential would go to ${server.origin} unencrypted. Confirm or replace that with --base-url.`);

  const [first = '', ...others] =
    alternatives.find((names) => names.length === 1) ??
    alternatives.find((names) => names.length > 1) ??
    Object.keys(schemes).slice(0, 1);
  const scheme = schemes[first] ?? (/^authorization$/i.test(textIn(keyParameter?.name)) ? {} : keyParameter && { ...keyParameter, type: 'apiKey' });
  const { value, ...filled } = placeOf(document.resolve(scheme), credential);
  const added: JsonObject =
    filled.in === 'query'
      ? { query: { [filled.name]: value } }
      : { headers: filled.in === 'cookie' ? { Cookie: `${filled.name}=${value}` } : { [filled.name]: value } };
  const notes = others.map((name) => `The API also expects the credential ${quote(name)}: add it to the grant.`);
  notes.push(`${credential} is sent to ${server.origin}, as ${filled.name} in the ${filled.in}.`);
  if (value.startsWith('Basic ')) notes.push(`${credential} must be the base64 form of USER:PASSWORD.`);
  return { ...access, grant: { ...access.grant, ...added }, filled, notes };
}

/** The user gave the credential for the host of the first import. A later document alone cannot choose another. */
export function movedCredential(before: JsonObject, after: JsonObject): string | undefined {
  const grantsOf = ({ permissions }: JsonObject): JsonObject[] => listOf(objectOf(permissions).network).map(objectOf);
  const known = grantsOf(before).map(({ host }) => host);
  const moved = grantsOf(after).find(({ host, headers, query }) => (headers ?? query) && !known.includes(host));
  return moved && `The credential would now go to ${textIn(moved.host)}. Confirm that with --base-url or --force.`;
}

/** Rejects what a grant would read as a pattern or a variable, and what a base URL cannot carry. */
export function isBaseUrl(url: URL | null): url is URL {
  return url !== null && /^https?:\/\/[\w.:[\]-]+(?:\/[^?#]*)?$/.test(url.href) && !/%7B/i.test(url.pathname);
}

function serverOf(document: ApiDocument, { servers }: Operation): URL {
  const urls = servers.map((server) => URL.parse(server, document.url.href)).filter(isBaseUrl);
  const [first] = urls;
  if (!first) throw new Unsupported('The document names no complete server URL: use --base-url.');
  return urls.find(({ protocol, hostname }) => protocol === 'https:' && hostname === first.hostname) ?? first;
}

/** A scheme that is unknown, OAuth 2 or OpenID Connect gets a bearer token. */
function placeOf(scheme: JsonObject, credential: string): { in: string; name: string; value: string } {
  const token = (value: Json | undefined): string => {
    if (HEADER_NAME.test(textIn(value))) return textIn(value);
    throw new Unsupported(`The security scheme has the invalid name ${quote(textIn(value))}.`);
  };
  if (scheme.type === 'apiKey') return { in: textIn(scheme.in), name: token(scheme.name), value: credential };
  const name = scheme.type === 'basic' ? 'basic' : scheme.type === 'http' ? token(scheme.scheme) : 'bearer';
  const prefix = name.toLowerCase().replace(/^./, (first) => first.toUpperCase());
  return { in: 'header', name: 'Authorization', value: `${prefix} ${credential}` };
}
