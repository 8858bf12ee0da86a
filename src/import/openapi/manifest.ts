/** Writes the manifest of the `http` skill for one operation. */
import type { Json, JsonObject } from '../../core/json.ts';
import { CONNECTION_HEADERS } from '../../kinds/fetch.ts';
import { FORM_TYPE, JSON_TYPE, MULTIPART_TYPE } from '../../kinds/http/request.ts';
import { type Place, STYLES } from '../../kinds/http/styles.ts';
import { listOf, objectOf } from '../../schema/keywords.ts';
import { quote, shorten } from '../../schema/values.ts';
import { READ_METHODS } from '../../skill/skill.ts';
import type { Access } from './access.ts';
import { type ApiDocument, textIn, Unsupported } from './document.ts';
import { OPENAPI_LIMITS } from './limits.ts';
import type { Operation } from './operations.ts';
import { FILE_DESCRIPTION, isBinary, propertiesOf, SchemaCopier, withDefault } from './schemas.ts';

/** Throws `Unsupported`. */
export function manifestFor(
  document: ApiDocument,
  operation: Operation,
  access: Access,
): { manifest: JsonObject; notes: string[] } {
  const notes = [...access.notes];
  const body = bodyOf(document, operation, notes);
  const parameters = parametersOf(operation, access, body ? ['body'] : []);
  const inputs = body ? [...parameters, body] : parameters;
  const membersIn = (place: Place, valueOf: (parameter: Parameter) => Json | undefined): JsonObject | undefined =>
    nonEmpty(parameters.filter((each) => each.place === place).map((each) => [each.name, valueOf(each)]));
  const places = ['path', 'query', 'headers', 'cookies'] as const;

  const inPath = parameters.filter(({ place }) => place === 'path');
  const pathStyles = nonEmpty(inPath.map(({ argument, style }) => [argument, style]));
  const outputSchema = outputSchemaOf(document, operation);
  const accept = acceptedType(operation);
  const http = nonEmpty([
    ['method', operation.method],
    ['url', access.baseUrl + pathTemplate(operation.path, inPath)],
    ['query', membersIn('query', placeholder)],
    ['headers', nonEmpty([['Accept', accept], ...Object.entries(membersIn('headers', placeholder) ?? {})])],
    ['cookies', membersIn('cookies', placeholder)],
    ['body', body && placeholder(body)],
    ['content_type', body?.contentType],
    ['files', body?.files],
    [
      'styles',
      nonEmpty([
        ...places.map((place): Entry => [place, place === 'path' ? pathStyles : membersIn(place, ({ style }) => style)]),
        ['body', body?.styles],
      ]),
    ],
    ['validate_response', outputSchema && false],
  ]);
  const tags = listOf(operation.definition.tags).map(textIn).filter(Boolean);
  const manifest = nonEmpty([
    ['description', descriptionOf(operation)],
    ['tags', tags.length > 0 ? tags : undefined],
    ['http', http],
    ['permissions', { network: [access.grant] }],
    ['input_schema', inputSchemaOf(document, inputs, Array.isArray(body?.files))],
    ['output_schema', outputSchema],
  ])!;
  return { manifest, notes };
}

type Entry = [string, Json | undefined];

/** The object of the entries that have a value, if there are any. */
function nonEmpty(entries: Entry[]): JsonObject | undefined {
  const present = entries.filter((entry): entry is [string, Json] => entry[1] !== undefined);
  return present.length > 0 ? Object.fromEntries(present) : undefined;
}

function descriptionOf({ method, path, definition }: Operation): string {
  const [summary, details] = [textIn(definition.summary).trim(), textIn(definition.description).trim()];
  const text = details.startsWith(summary) ? details : `${summary}\n\n${details}`.trim();
  const warning = definition.deprecated === true ? '\n\nThis operation is deprecated.' : '';
  return shorten(text || `${method} ${path}`, OPENAPI_LIMITS.descriptionChars) + warning;
}

// Arguments

interface Input {
  /** The name in the input schema. */
  argument: string;
  required: boolean;
  description: string;
  schema: Json | undefined;
}

interface Parameter extends Input {
  name: string;
  place: Place;
  style?: JsonObject;
}

const PLACES: Partial<Record<string, Place>> = { path: 'path', query: 'query', header: 'headers', cookie: 'cookies' };
/** The skill and the server set these. OpenAPI says to ignore parameters with the first three names. */
const FIXED_HEADERS = ['accept', 'content-type', 'authorization', 'accept-encoding', ...CONNECTION_HEADERS];
const PATH_VARIABLE = /\{([^{}/]+)\}/g;

function parametersOf({ path, parameters }: Operation, { filled }: Access, reserved: string[]): Parameter[] {
  const inPath = [...new Set([...withoutFragment(path).matchAll(PATH_VARIABLE)].map(([, name]) => name!))].map((name) => ({
    schema: { type: 'string' },
    ...parameters.find((each) => each.in === 'path' && textIn(each.name) === name),
    ...{ in: 'path', name, required: true },
  }));
  const others = parameters.filter((each) => {
    const name = textIn(each.name).toLowerCase();
    const isFilled = each.in === filled?.in && name === filled?.name.toLowerCase();
    return each.in !== 'path' && !isFilled && !(each.in === 'header' && FIXED_HEADERS.includes(name));
  });
  const taken = new Set(reserved);
  return [...inPath, ...others].map((parameter: JsonObject) => {
    const [name, location] = [textIn(parameter.name), textIn(parameter.in)];
    const place = PLACES[location];
    if (typeof place !== 'string' || !name)
      throw new Unsupported(`The parameter ${quote(name)} has no name, or is in the unknown place ${quote(location)}.`);
    if (place === 'cookies' && filled?.in === 'cookie')
      throw new Unsupported(`The cookie ${quote(name)} cannot be sent together with a credential in a cookie.`);
    // A template can quote any name that has no quote in it.
    let argument = name.replaceAll("'", '_');
    while (taken.has(argument)) argument += `_${location}`;
    taken.add(argument);
    const [type, media] = Object.entries(objectOf(parameter.content))[0] ?? [];
    const style = type && JSON_TYPE.test(type) ? { style: 'json' } : styleOf(parameter, place, name);
    const { schema = objectOf(media).schema, required, description } = parameter;
    return { argument, name, place, style, schema, required: required === true, description: textIn(description) };
  });
}

/** Only what differs from the defaults. */
function styleOf({ style, explode, allowReserved }: JsonObject, place: Place, name: string): JsonObject | undefined {
  const known: readonly string[] = STYLES[place];
  const used = textIn(style) || known[0]!;
  // Documents often mix up the two default styles, which differ only in a name that the place decides on.
  const isDefault = used === 'simple' || used === 'form';
  if (!isDefault && !known.includes(used))
    throw new Unsupported(`The parameter ${quote(name)} has the style ${quote(used)}, which its place does not allow.`);
  const explodes = typeof explode === 'boolean' ? explode : used === 'form';
  return nonEmpty([
    ['style', isDefault ? undefined : used],
    ['explode', explodes === (isDefault && known[0] === 'form') ? undefined : explodes],
    ['allow_reserved', (allowReserved === true && place !== 'path') || undefined],
  ]);
}

function placeholder({ argument }: Input): string {
  return /^[\w-]+$/.test(argument) ? `{{request.${argument}}}` : `{{request['${argument}']}}`;
}

/** Some documents add a fragment only to list one path twice. */
function withoutFragment(path: string): string {
  return path.replace(/#.*/s, '').replace(/^\/?/, '/');
}

/** Braces that are not a variable are encoded, so that no text of the path becomes a placeholder. */
function pathTemplate(path: string, parameters: readonly Parameter[]): string {
  const parts = withoutFragment(path).split(PATH_VARIABLE);
  return parts
    .map((part, index) =>
      index % 2 === 1
        ? placeholder(parameters.find(({ name }) => name === part)!)
        : part.replace(/[{}\\\s\p{Cc}]/gu, encodeURIComponent),
    )
    .join('');
}

function inputSchemaOf(document: ApiDocument, inputs: readonly Input[], hasFiles: boolean): JsonObject {
  const copier = new SchemaCopier(document, 'input', hasFiles);
  const properties = inputs.map(({ argument, required, description, schema }): [string, JsonObject] => {
    const property = copier.add(schema);
    const fallback = document.resolve(schema).default;
    const text = shorten(description.trim(), OPENAPI_LIMITS.descriptionChars);
    if (text) property.description = withDefault(text, fallback);
    // The API applies the default of an optional parameter itself.
    if (required && fallback !== undefined && typeof fallback !== 'object') property.default = fallback;
    return [argument, property];
  });
  const required = inputs.filter((input) => input.required).map(({ argument }) => argument);
  return copier.finish({
    type: 'object',
    properties: Object.fromEntries(properties),
    ...(required.length > 0 && { required }),
    additionalProperties: false,
  });
}

// Bodies

interface Body extends Input {
  /** Absent for `application/json`. */
  contentType?: string;
  files?: true | string[];
  styles?: JsonObject;
}

const ANY_JSON = /^(?:\*|application)\/\*(?:\+json)?$/;
const TEXT_TYPE = /^text\/[\w.+-]+|[/+-](?:xml|yaml|ndjson|graphql|sql|jwt)\b/i;

function bodyOf(document: ApiDocument, { method, requestBody }: Operation, notes: string[]): Body | undefined {
  const bodies = Object.entries(objectOf(requestBody?.content)).map(([type, media]) =>
    bodyOfType(document, type.trim(), objectOf(media)),
  );
  const [best] = bodies.sort((a, b) => a.rank - b.rank);
  if (!requestBody || !best) return undefined;
  const required = requestBody.required === true;
  if (READ_METHODS.includes(method)) {
    if (required) throw new Unsupported(`It needs a body, which a ${method} request cannot have.`);
    notes.push(`Its optional body is left out, because a ${method} request cannot have one.`);
    return undefined;
  }
  const description = `${best.hint ?? ''} ${textIn(requestBody.description)}`;
  return { ...best, argument: 'body', required, description };
}

/** Of the types that an operation accepts, the one with the lowest rank is used. */
function bodyOfType(
  document: ApiDocument,
  type: string,
  { schema, encoding }: JsonObject,
): Pick<Body, 'schema' | 'contentType' | 'files' | 'styles'> & { rank: number; hint?: string } {
  const resolved = document.resolve(schema);
  const isMultipart = MULTIPART_TYPE.test(type);
  if (isMultipart || FORM_TYPE.test(type)) {
    const fields = [...propertiesOf(document, resolved)].map(([name, field]) => ({ name, field: document.resolve(field) }));
    const isFile = (field: JsonObject): boolean =>
      [field, ...[field.items, field.anyOf, field.oneOf].flatMap(listOf)].some((each) => isBinary(document.resolve(each)));
    const files = isMultipart ? fields.filter(({ field }) => isFile(field)).map(({ name }) => name) : [];
    const styles = fields.map(({ name, field }): Entry => [
      name,
      fieldStyle(name, field, objectOf(objectOf(encoding)[name]), isMultipart),
    ]);
    return {
      // Only multipart can carry the files.
      rank: files.length > 0 ? 2 : isMultipart ? 4 : 3,
      // Some documents describe the encoded text of a form, but the skill takes its fields.
      schema: schema && resolved.type !== 'string' ? schema : { type: 'object' },
      contentType: type,
      files: files.length > 0 ? files : undefined,
      styles: nonEmpty(styles),
    };
  }
  if ((JSON_TYPE.test(type) || ANY_JSON.test(type)) && !isBinary(resolved)) {
    const isPlain = type === 'application/json' || ANY_JSON.test(type);
    return { rank: type === 'application/json' ? 0 : 1, schema, contentType: isPlain ? undefined : type };
  }
  if (TEXT_TYPE.test(type) && !type.includes('*') && !isBinary(resolved))
    return { rank: 5, schema: { type: 'string' }, contentType: type, hint: `Text of the type ${type}.` };
  const contentType = /^[\w.+-]+\/[\w.+-]+(?:;|$)/.test(type) ? type : 'application/octet-stream';
  return { rank: 6, schema: { type: 'string' }, contentType, files: true, hint: FILE_DESCRIPTION };
}

function fieldStyle(name: string, field: JsonObject, encoding: JsonObject, isMultipart: boolean): JsonObject | undefined {
  const { style, explode, allowReserved, contentType } = encoding;
  if ((style ?? explode ?? allowReserved) !== undefined) return styleOf(encoding, 'body', name);
  const type = textIn(contentType);
  // A list of types, or a pattern, leaves the choice to the sender.
  const partType = isMultipart && /^[\w.+-]+\/[\w.+-]+$/.test(type) ? type : undefined;
  const isJson = JSON_TYPE.test(type) || (!isMultipart && (field.type === 'object' || field.properties !== undefined));
  return nonEmpty([
    ['style', isJson && !isBinary(field) && field.type !== 'string' ? 'json' : undefined],
    ['content_type', partType],
  ]);
}

// Responses

function acceptedType({ responses }: Operation): string | undefined {
  const types = [...new Set(responses.flatMap((content) => Object.keys(content)))].filter((type) => /^[ -z]+\/[ -z]+$/.test(type));
  return types.find((type) => type === 'application/json') ?? types.find((type) => JSON_TYPE.test(type)) ?? (types.join(', ') || undefined);
}

/** Undefined unless every successful response is empty or is JSON with a schema. */
function outputSchemaOf(document: ApiDocument, { responses }: Operation): JsonObject | undefined {
  const schemas = responses.map((content) => {
    const types = Object.keys(content);
    const type = types.find((each) => JSON_TYPE.test(each) || ANY_JSON.test(each));
    return types.length === 0 ? null : type && objectOf(content[type]).schema;
  });
  if (schemas.includes(undefined) || !schemas.some(Boolean)) return undefined;
  const copier = new SchemaCopier(document, 'output');
  const distinct = [...new Map(schemas.map((schema) => [schema && document.resolve(schema), schema]))];
  if (distinct.some(([resolved]) => resolved && isBinary(resolved))) return undefined;
  const options = distinct.map(([, schema]) => (schema ? copier.add(schema) : { type: 'null' }));
  return copier.finish(options.length === 1 ? options[0]! : { anyOf: options });
}
