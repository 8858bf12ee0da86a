import { isJsonObject, type Json } from '../../core/json.ts';
import { afterReadyInput } from '../../core/time-slice.ts';
import { objectOf } from '../../schema/keywords.ts';
import { closestMatch } from '../../schema/values.ts';
import type { Declaration } from '../../skill/declaration.ts';
import type { Value } from '../../skill/document.ts';
import {
  choice,
  described,
  type Field,
  flag,
  list,
  mapping,
  matching,
  raw,
  text,
} from '../../skill/fields.ts';
import { HEADER_NAME, type Manifest, methodField } from '../../skill/manifest.ts';
import { hasWriteGrants, READ_METHODS } from '../../skill/skill.ts';
import {
  compileTemplate,
  type Expression,
  expressionsOf,
  ParseContext,
  type Template,
} from '../../skill/template.ts';
import type { SkillKind } from '../kind.ts';
import { buildRequest, type HttpImplementation, MULTIPART_TYPE } from './request.ts';
import { readResult } from './response.ts';
import { type Place, type Style, STYLES } from './styles.ts';

const mediaTypeField = matching(
  /^[\w.+-]+\/[\w.+-]+(?: *;[ -~]*)?$/,
  'a media type, such as application/json',
);

const membersField: Field<Value> = {
  schema: { type: 'object' },
  read: (value) => (isJsonObject(value.json) ? value : value.mustBe('a mapping of names to values')),
};

const filesField: Field<true | string[]> = {
  schema: { anyOf: [flag.schema, list(text).schema] },
  read: (value) => (typeof value.json === 'boolean' ? value.json || [] : list(text).read(value)),
};

const requestFields = {
  method: described('Defaults to GET.', methodField),
  url: described(
    'Each {{…}} in it is percent-encoded. ${VAR} is expanded if permissions.env lists it.',
    matching(
      /^(?:https?:\/\/|\$\{\w+\})[^#\r\n]*$/,
      'a URL that starts with https://, http:// or ${VAR}, without #',
    ),
  ),
  query: described('Query parameters. One whose value is missing or null is left out.', membersField),
  headers: described('Request headers. Put credentials in the headers of the grant instead.', membersField),
  cookies: described('Cookies.', membersField),
  body: described('The request body.', raw({})),
  content_type: described('The type of the body. Defaults to application/json.', mediaTypeField),
  files: described(
    'The multipart fields that name input files, or true if the body itself names one.',
    filesField,
  ),
  styles: described(
    "OpenAPI's parameter styles, by place and name.",
    mapping({
      path: stylesField('path'),
      query: stylesField('query'),
      headers: stylesField('headers'),
      cookies: stylesField('cookies'),
      body: stylesField('body'),
    }),
  ),
  validate_response: described('false returns a response that does not match output_schema.', flag),
};
const requestField = mapping(requestFields);
const fields = { http: described('One request, which the server makes.', raw(requestField.schema)) };

/** A skill that is one HTTP request. It has no code, so it needs no worker. */
export const httpKind: SkillKind<HttpImplementation> = {
  name: 'http',
  fields,
  // An empty `http:` also selects this kind, or a model would invent the responses.
  detect: ({ root }) => (root?.keys.includes('http') ? { label: 'http', at: root.at('http') } : undefined),
  parse: ({ root, manifest }: Declaration<typeof fields>) => parseRequest(root!.at('http'), manifest),
  hasEffects: hasWriteGrants,
  defaultTimeoutMs: () => 30_000,
  createRunner:
    ({ fetch, env }) =>
    async (run) => {
      run.call.start();
      const result = await readResult(await fetch(run, await buildRequest(run, env)));
      // Under load, sending several responses in a row is a fifth faster than sending each between two reads.
      await afterReadyInput();
      return result;
    },
};

function stylesField(place: Place): Field<Map<string, Style>> {
  const style = mapping({
    style: choice(...STYLES[place]),
    explode: flag,
    allow_reserved: flag,
    content_type: mediaTypeField,
  });
  return {
    schema: { type: 'object', additionalProperties: style.schema },
    read: (value) =>
      new Map(membersField.read(value)?.keys.map((key) => [key, style.read(value.at(key)) ?? {}])),
  };
}

function parseRequest(value: Value, manifest: Manifest): HttpImplementation | undefined {
  // An error, not a warning: with a misspelled `query`, a DELETE would be sent without its filter.
  value.checkKeys(Object.keys(requestFields), 'error');
  const request = requestField.read(value);
  if (request && value.at('url').isAbsent) value.at('url').mustBe('a URL');
  if (!request?.url) return undefined;
  const { method = 'GET', content_type: contentType = 'application/json', files = [], styles = {} } = request;
  if (request.body && READ_METHODS.includes(method))
    request.body.report('error', `a ${method} request cannot have a body`);
  if (files !== true && files.length > 0 && !MULTIPART_TYPE.test(contentType))
    value.at('files').report('error', 'a list of files needs content_type: multipart/form-data');
  for (const name of request.headers?.keys ?? [])
    if (!HEADER_NAME.test(name)) value.at('headers', name).report('error', 'this is not a valid header name');
  for (const [, name = ''] of request.url.matchAll(/\$\{(\w+)\}/g))
    if (!manifest.permissions?.env.includes(name))
      value.at('url').report('error', `the url uses ${name}, so add it to permissions.env`);

  const url = compile(value.at('url'), manifest);
  const [query, headers, cookies] = [request.query, request.headers, request.cookies].map(
    (each) => each && compile(each, manifest, asWritten(each)),
  );
  const body = request.body && compile(request.body, manifest);
  return {
    method,
    url: url.kind === 'text' ? url.parts : [request.url],
    query,
    headers,
    cookies,
    body,
    contentType,
    files,
    styles,
    outputSchemaIsAdvisory: request.validate_response === false,
  };
}

/** These values are sent as text, so `api-version: 1.10` must not become 1.1. */
function asWritten(members: Value): Json {
  const spelled = ({ json = null, text }: Value): Json =>
    typeof json === 'number' && text !== String(json) ? text! : json;
  return Object.fromEntries(members.keys.map((key) => [key, spelled(members.at(key))]));
}

function compile(value: Value, manifest: Manifest, json = value.json ?? null): Template {
  // Lines are costly to find, and only errors need them.
  const context = new ParseContext(() => ({ file: value.file }));
  const template = compileTemplate(json, [], context);
  for (const { path, message } of context.errors) value.at(...path).report('error', message);
  for (const expression of expressionsOf(template)) {
    const problem = checkReferences(expression, manifest);
    if (problem) value.report('error', `${expression.source} ${problem}`);
  }
  return template;
}

/** With these keywords, a schema can accept arguments that are not in its `properties`. */
const OPEN_KEYWORDS = ['$ref', 'allOf', 'anyOf', 'oneOf', 'if', 'patternProperties', 'additionalProperties'];

/** A misspelled argument would always be missing, and so be left out of the request in silence. */
function checkReferences(
  { references }: Expression,
  { input_schema, parameters }: Manifest,
): string | undefined {
  const schema = objectOf((input_schema ?? parameters)?.json);
  const names = OPEN_KEYWORDS.some((keyword) => schema[keyword])
    ? []
    : Object.keys(objectOf(schema.properties));
  for (const { root, path } of references) {
    if (root !== 'request' && root !== 'context') return 'can refer only to request and context';
    const name = String(path[0]);
    if (root === 'context' || path.length === 0 || names.length === 0 || names.includes(name)) continue;
    const closest = closestMatch(name, names);
    return `is not among the properties of input_schema${closest ? `; did you mean "${closest}"?` : ''}`;
  }
  return undefined;
}
