/** Lists a document's operations, and reads each in the form of OpenAPI 3, also from Swagger 2. */
import { isJsonObject, type Json, type JsonObject } from '../../core/json.ts';
import { listOf, objectOf } from '../../schema/keywords.ts';
import { type ApiDocument, textIn, Unsupported } from './document.ts';

export interface ListedOperation {
  /** The `operationId`, or else a name made of the method and the path. */
  name: string;
  tags: string[];
  /** Throws `Unsupported`. */
  read: () => Operation;
}

/** The references of the objects in it have been followed, except those of schemas. */
export interface Operation {
  method: string;
  path: string;
  definition: JsonObject;
  /** URLs, which may be relative. */
  servers: string[];
  parameters: JsonObject[];
  requestBody?: JsonObject;
  /** The `content` of each successful response. */
  responses: JsonObject[];
}

const METHODS = ['get', 'head', 'post', 'put', 'patch', 'delete', 'options', 'trace', 'query'];

export function listOperations(document: ApiDocument): ListedOperation[] {
  const { paths, webhooks, 'x-ms-paths': morePaths } = document.root;
  const unsupported = (name: string, error: unknown): ListedOperation => ({
    name,
    tags: [],
    read() {
      throw error;
    },
  });
  const operations = Object.entries({ ...objectOf(paths), ...objectOf(morePaths) }).flatMap(([path, value]) => {
    if (path.startsWith('x-')) return [];
    let item: JsonObject;
    try {
      item = { ...document.resolve(value), ...objectOf(value) };
    } catch (thrown) {
      return unsupported(path, thrown);
    }
    return METHODS.flatMap((method): ListedOperation[] => {
      const definition = item[method];
      if (!isJsonObject(definition)) return [];
      const name = textIn(definition.operationId).trim() || [method, ...(path.match(/[\p{L}\p{N}_-]+/gu) ?? [])].join('_');
      const tags = listOf(definition.tags).map(textIn).filter(Boolean);
      return [{ name, tags, read: () => readOperation(document, method, path, item) }];
    });
  });
  const incoming = new Unsupported('It is a webhook: the API sends this request, and does not accept it.');
  return [...operations, ...Object.keys(objectOf(webhooks)).map((name) => unsupported(`webhook_${name}`, incoming))];
}

function readOperation(document: ApiDocument, method: string, path: string, item: JsonObject): Operation {
  if (method === 'trace' || method === 'query')
    throw new Unsupported(`The method ${method.toUpperCase()} cannot be granted.`);
  const definition = document.resolve(item[method]);
  // The operation's parameters replace those of its path.
  const declared = [...listOf(item.parameters), ...listOf(definition.parameters)].map((each) => document.resolve(each));
  const parameters = [...new Map(declared.map((each) => [`${textIn(each.in)} ${textIn(each.name)}`, each])).values()];
  const statuses = Object.entries(objectOf(definition.responses));
  const responses = statuses.filter(([status]) => status.startsWith('2')).map(([, each]) => document.resolve(each));
  const common = { method: method.toUpperCase(), path, definition };
  if (document.version === '2.0') return { ...common, ...fromSwagger(document, definition, parameters, responses) };
  const servers = [definition, item, document.root].map((each) => listOf(each.servers)).find((list) => list.length > 0);
  return {
    ...common,
    servers: servers?.map(serverUrl) ?? ['/'],
    parameters,
    requestBody: definition.requestBody ? document.resolve(definition.requestBody) : undefined,
    responses: responses.map(({ content }) => objectOf(content)),
  };
}

function serverUrl(server: Json): string {
  const { url, variables } = objectOf(server);
  return textIn(url).replace(/\{([^{}]*)\}/g, (placeholder, name: string) => {
    const fallback = objectOf(objectOf(variables)[name]).default;
    return fallback === undefined ? placeholder : textIn(fallback);
  });
}

const COLLECTION_STYLES: Partial<Record<string, string>> = {
  ssv: 'spaceDelimited',
  tsv: 'tabDelimited',
  pipes: 'pipeDelimited',
};

function fromSwagger(
  { root, url }: ApiDocument,
  definition: JsonObject,
  parameters: JsonObject[],
  responses: JsonObject[],
): Pick<Operation, 'servers' | 'parameters' | 'requestBody' | 'responses'> {
  const setting = (key: string, fallback: string): string[] => {
    const values = listOf(definition[key] ?? root[key]).map(textIn);
    return values.length > 0 ? values : [fallback];
  };
  const contentOf = (types: string[], media: JsonObject): JsonObject =>
    Object.fromEntries(types.map((type) => [type, media]));
  const styleOf = ({ type, collectionFormat }: JsonObject): JsonObject => {
    if (type !== 'array') return {};
    const style = COLLECTION_STYLES[textIn(collectionFormat)];
    return { ...(style && { style }), explode: collectionFormat === 'multi' };
  };
  const byName = (items: JsonObject[], valueOf: (item: JsonObject) => Json): JsonObject =>
    Object.fromEntries(items.map((item) => [textIn(item.name), valueOf(item)]));

  const consumes = setting('consumes', 'application/json');
  const body = parameters.find((each) => each.in === 'body');
  const fields = parameters.filter((each) => each.in === 'formData');
  let requestBody: JsonObject | undefined = body && { ...body, content: contentOf(consumes, { schema: body.schema ?? {} }) };
  if (fields.length > 0) {
    const required = fields.filter((field) => field.required === true).map(({ name }) => textIn(name));
    const schema = { type: 'object', properties: byName(fields, (field) => field), required };
    const isMultipart =
      fields.some(({ type }) => type === 'file') || consumes.every((type) => type.startsWith('multipart/'));
    const type = isMultipart ? 'multipart/form-data' : 'application/x-www-form-urlencoded';
    requestBody = { required: required.length > 0, content: { [type]: { schema, encoding: byName(fields, styleOf) } } };
  }

  const host = textIn(root.host) || url.host;
  const basePath = textIn(root.basePath).replace(/^\/?/, '/');
  const schemes = setting('schemes', url.protocol === 'http:' ? 'http' : 'https');
  return {
    servers: host ? schemes.map((scheme) => `${scheme}://${host}${basePath}`) : [basePath],
    parameters: parameters
      .filter((each) => each !== body && !fields.includes(each))
      .map((each) => ({ ...each, ...styleOf(each), schema: each.schema ?? each })),
    requestBody,
    responses: responses.map(({ schema }) =>
      schema ? contentOf(setting('produces', 'application/json'), { schema }) : {},
    ),
  };
}
