/** Builds the request of an `http` skill. Each value is encoded for its place, so it can never leave that place. */
import { randomUUID } from 'node:crypto';
import { posix } from 'node:path';
import { Failure } from '../../core/errors.ts';
import { isJsonObject, type Json, type JsonObject, stringifyJson, textOf } from '../../core/json.ts';
import type { CallFile } from '../../core/outcome.ts';
import { expandVariables } from '../../sandbox/secrets.ts';
import type { FetchRequest } from '../../sandbox/task.ts';
import { childPointer, quote } from '../../schema/values.ts';
import { READ_METHODS, type Implementation, type Skill } from '../../skill/skill.ts';
import { render, renderInputs, type TemplateScope } from '../../skill/render.ts';
import type { Expression, Template } from '../../skill/template.ts';
import type { RunContext } from '../kind.ts';
import { percentEncode, type Place, type Style, toPairs, toSegment } from './styles.ts';

export interface HttpImplementation extends Implementation {
  readonly method: string;
  readonly url: readonly (string | Expression)[];
  readonly query?: Template;
  readonly headers?: Template;
  readonly cookies?: Template;
  readonly body?: Template;
  readonly contentType: string;
  /** The members of a multipart body that name input files, or true if the whole body names one. */
  readonly files: true | readonly string[];
  readonly styles: Partial<Record<Place, ReadonlyMap<string, Style>>>;
}

export const FORM_TYPE = /^application\/x-www-form-urlencoded\b/i;
export const MULTIPART_TYPE = /^multipart\/form-data\b/i;
export const JSON_TYPE = /^[\w.-]+\/(?:[\w.+-]+\+)?(?:x-amz-)?json(?:-[\d.]+)?\s*(?:;|$)/i;

const NO_OUTPUTS = new Map<string, Json>();
const DEFAULT_STYLE: Style = {};
const asIs = (text: string): string => text;

export async function buildRequest(
  run: RunContext<HttpImplementation>,
  env: NodeJS.ProcessEnv,
): Promise<FetchRequest> {
  const http = run.skill.implementation;
  const scope = { request: run.input, context: run.call.context, outputs: NO_OUTPUTS };
  const url = renderUrl(run, scope, env);
  const query = http.query && encodePairs(renderMembers(http.query, scope), http.styles.query, '&');
  const request: FetchRequest = {
    method: http.method,
    url: query ? `${url}${url.includes('?') ? '&' : '?'}${query}` : url,
    headers: renderHeaders(http, scope),
    // Following the redirect of a POST would need a grant for GET, and could fail after the effect.
    redirect: READ_METHODS.includes(http.method) ? 'follow' : 'manual',
  };
  const body = http.body && renderBody(http.body, scope);
  if (body === undefined) return request;
  const { type, content } = await encodeBody(body, http, run.files);
  if (!request.headers.some(([name]) => name.toLowerCase() === 'content-type'))
    request.headers.push(['content-type', type]);
  request.body = content;
  return request;
}

/** The name under which `styles.path` lists a placeholder: the last key of its reference. */
function nameOf({ references }: Expression): string {
  return String(references[0]?.path.at(-1) ?? '');
}

function renderUrl(
  { skill }: RunContext<HttpImplementation>,
  scope: TemplateScope,
  env: NodeJS.ProcessEnv,
): string {
  const { url: parts, styles } = skill.implementation;
  const inPath: { name: string; value: Json; at: number }[] = [];
  let url = '';
  for (const part of parts) {
    if (typeof part === 'string') {
      url += part.includes('${') ? withVariables(part, skill, env) : part;
      continue;
    }
    const [name, value] = [nameOf(part), render({ kind: 'expression', expression: part }, scope)];
    if (!url.includes('?')) inPath.push({ name, value, at: url.length });
    url += toSegment(name, value, styles.path?.get(name) ?? DEFAULT_STYLE, percentEncode);
  }
  // No encoding protects these: they would address the collection, or the folder above it.
  for (const { name, value, at } of inPath)
    if (/^(?:\.|%2e){0,2}(?:[/?#]|$)/i.test(url.slice(url.lastIndexOf('/', at - 1) + 1)))
      throw invalidValue(name, 'a path segment other than "", "." and ".."', value);
  return url;
}

function withVariables(part: string, skill: Skill, env: NodeJS.ProcessEnv): string {
  const text = expandVariables(part, skill, env);
  const unset = /\$\{(\w+)\}/.exec(text)?.[1];
  if (unset) throw new Failure('UNAVAILABLE', `The variable ${unset} is not set for the service.`);
  return text;
}

function renderHeaders(http: HttpImplementation, scope: TemplateScope): [string, string][] {
  const headers: [string, string][] = [];
  for (const [name, value] of Object.entries(renderMembers(http.headers, scope))) {
    if (value === null) continue;
    const text = toSegment(name, value, http.styles.headers?.get(name) ?? DEFAULT_STYLE, asIs);
    if (/[^\t -~]/.test(text)) throw invalidValue(name, 'one line of ASCII text', value);
    headers.push([name, text]);
  }
  const cookies = http.cookies && encodePairs(renderMembers(http.cookies, scope), http.styles.cookies, '; ');
  return cookies ? [...headers, ['cookie', cookies]] : headers;
}

/** A member whose value is missing is left out. */
function renderMembers(template: Template | undefined, scope: TemplateScope): JsonObject {
  return template ? (renderInputs(template, scope, () => true) as JsonObject) : {};
}

/** Returns undefined if the body is one placeholder, and its value is missing. */
function renderBody(template: Template, scope: TemplateScope): Json | undefined {
  if (template.kind === 'object') return renderMembers(template, scope);
  return renderMembers({ kind: 'object', members: [['body', template]] }, scope).body;
}

function encodePairs(
  members: JsonObject,
  styles: ReadonlyMap<string, Style> | undefined,
  separator: string,
): string {
  return Object.entries(members)
    .flatMap(([name, value]) => toPairs(name, value, styles?.get(name) ?? DEFAULT_STYLE, percentEncode))
    .map((pair) => pair.join('='))
    .join(separator);
}

interface Content {
  type: string;
  content: Buffer;
}

async function encodeBody(
  body: Json,
  http: HttpImplementation,
  files: readonly CallFile[],
): Promise<Content> {
  const type = http.contentType;
  if (http.files === true) return { type, content: inputFile('body', body, files).content };
  if (JSON_TYPE.test(type)) return { type, content: Buffer.from(stringifyJson(body)) };
  if (!FORM_TYPE.test(type) && !MULTIPART_TYPE.test(type)) {
    if (typeof body === 'object') throw invalidValue('body', `text of the type ${type}`, body);
    return { type, content: Buffer.from(textOf(body)) };
  }
  if (!isJsonObject(body)) throw invalidValue('body', 'an object with the fields of the form', body);
  if (FORM_TYPE.test(type)) return { type, content: Buffer.from(encodePairs(body, http.styles.body, '&')) };
  return encodeMultipart(body, http.files, http.styles.body, files);
}

/** `FormData` cannot give a part a type without also giving it a file name, and it rewrites line breaks. */
async function encodeMultipart(
  body: JsonObject,
  fileFields: readonly string[],
  styles: ReadonlyMap<string, Style> | undefined,
  files: readonly CallFile[],
): Promise<Content> {
  const { default: mime } = await import('mime');
  const boundary = randomUUID();
  const chunks: (string | Buffer)[] = [];
  const quoted = (text: string): string => `"${text.replace(/["\\\r\n]/g, percentEncode)}"`;
  const add = (name: string, content: string | Buffer, type?: string, fileName?: string): void => {
    const disposition = `form-data; name=${quoted(name)}${fileName ? `; filename=${quoted(fileName)}` : ''}`;
    const head = `--${boundary}\r\nContent-Disposition: ${disposition}${type ? `\r\nContent-Type: ${type}` : ''}`;
    chunks.push(`${head}\r\n\r\n`, content, '\r\n');
  };
  for (const [name, value] of Object.entries(body)) {
    const style = styles?.get(name) ?? DEFAULT_STYLE;
    const items = [value].flat().filter((item) => item !== null);
    if (fileFields.includes(name))
      for (const { path, content } of items.map((item) => inputFile(`body/${name}`, item, files))) {
        const type = style.content_type ?? mime.getType(path) ?? 'application/octet-stream';
        add(name, content, type, posix.basename(path));
      }
    else if (style.style || style.explode !== undefined)
      for (const [key, text] of toPairs(name, value, style, asIs)) add(key, text, style.content_type);
    else
      for (const item of items)
        add(
          name,
          textOf(item),
          style.content_type ?? (typeof item === 'object' ? 'application/json' : undefined),
        );
  }
  return {
    type: `multipart/form-data; boundary=${boundary}`,
    content: Buffer.concat([...chunks, `--${boundary}--\r\n`].map((chunk) => Buffer.from(chunk))),
  };
}

function inputFile(name: string, value: Json, files: readonly CallFile[]): CallFile {
  const file = typeof value === 'string' && files.find(({ path }) => path === posix.normalize(value));
  if (file) return file;
  throw invalidValue(name, 'the path of a file that is sent with the call, in files or files_from', value);
}

function invalidValue(name: string, expected: string, value: Json): Failure {
  const issue = { path: name.split('/').reduce(childPointer, ''), expected, received: quote(value) };
  const message = `${name.replace('/', '.')} must be ${expected}, got ${issue.received}`;
  return new Failure('INVALID_PARAMS', message, { issues: [issue] });
}
