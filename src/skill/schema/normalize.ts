import type { JsonPath } from '../../core/arguments.ts';
import { isJsonObject, type Json, type JsonObject } from '../../core/json.ts';
import { faultOf } from './keyword-faults.ts';
import { isDraft7, isRecursive, KEYWORDS, listOf, mapSubschemas, objectOf, resolveRef } from './keywords.ts';
import { likelyWord } from './likely-word.ts';
import { camelCase, standardSpelling } from './spellings.ts';

export interface SchemaFinding {
  /** Keys from the schema's root, as they were written. */
  path: JsonPath;
  severity: 'error' | 'warning';
  message: string;
}

/** A schema as a person typed it, as standard JSON Schema, with what is wrong in it. Compiles nothing. */
export function normalizeSchema(raw: unknown): { schema: JsonObject; findings: SchemaFinding[] } {
  const findings: SchemaFinding[] = [];
  const refs: { ref: string; path: JsonPath }[] = [];
  const headers = new Set<string>();
  const fail = (path: JsonPath, message: string): void =>
    void findings.push({ path, severity: 'error', message });
  const draft7 = isJsonObject(raw) && isDraft7(raw);

  function visit(node: Json, path: JsonPath): Json {
    if (typeof node === 'boolean') return node;
    if (node === null) return {};
    if (typeof node === 'string') return visit({ type: node }, path);
    if (!isJsonObject(node)) {
      fail(path, 'a schema must be a mapping, such as {type: string}');
      return {};
    }
    const { schema, written } = standardSpelling(node, draft7);
    const pathTo = (key: string): JsonPath => [...path, written.get(key) ?? key];
    for (const [key, value] of Object.entries(schema)) {
      const finding = KEYWORDS.has(key) ? faultOf(key, value, schema) : unknownKeyword(key);
      if (finding) findings.push({ path: pathTo(key), ...finding });
    }
    if (schema[HEADER] !== undefined) {
      const fault = headerFault(schema, path, headers);
      if (fault) fail(pathTo(HEADER), `${HEADER} ${fault}; MCP clients would hide this skill`);
    }
    if (typeof schema.$ref === 'string') refs.push({ ref: schema.$ref, path: pathTo('$ref') });
    return mapSubschemas(schema, (subschema, [key, ...rest]) =>
      visit(subschema, [...pathTo(String(key)), ...rest]),
    );
  }

  const isBare = isBareProperties(raw);
  const visited = visit((isBare ? { type: 'object', properties: raw } : (raw ?? null)) as Json, []);
  const schema = visited === false ? { not: {} } : objectOf(visited);
  for (const { ref, path } of refs) {
    const target = resolveRef(schema, ref);
    if (!isJsonObject(target) && typeof target !== 'boolean')
      fail(path, `$ref "${ref}" names no part of this schema; other files and URLs are not read`);
  }
  if (refs[0] && isRecursive(schema, (keyword) => IN_PLACE.has(keyword)))
    fail(refs[0].path, 'a $ref leads back to itself without entering a property or an item');
  if (isBare) for (const finding of findings) finding.path = finding.path.slice(1);
  return { schema, findings: [...findings, ...undeclaredRequired(schema)] };
}

const IN_PLACE = new Set(['allOf', 'anyOf', 'oneOf', 'not', 'if', 'then', 'else']);

const HEADER = 'x-mcp-header';

/** MCP's rules for an argument that is mirrored in a header. Adds its name to `taken`. */
function headerFault(
  { [HEADER]: name, type }: JsonObject,
  path: JsonPath,
  taken: Set<string>,
): string | undefined {
  if (typeof name !== 'string' || !/^[\w!#$%&'*+.^`|~-]+$/.test(name))
    return 'must be a header name, such as Region';
  if (taken.has(name.toLowerCase())) return `names ${name} twice`;
  taken.add(name.toLowerCase());
  if (type !== 'string' && type !== 'integer' && type !== 'boolean')
    return 'needs the type string, integer or boolean';
  const isPlain = path.length > 0 && path.every((key, index) => index % 2 === 1 || key === 'properties');
  return isPlain ? undefined : 'must be reached through properties alone';
}

/** `{city: {type: string}}`, with no `properties` around it. Taken as a schema, it would check nothing. */
function isBareProperties(raw: unknown): boolean {
  if (!isJsonObject(raw) || 'properties' in raw) return false;
  return (
    Object.keys(raw).some((key) => !key.startsWith('x-') && !KEYWORDS.has(camelCase(key))) &&
    Object.values(raw).every((value) => isJsonObject(value) && (value.type ?? value.enum) !== undefined)
  );
}

function unknownKeyword(key: string): Omit<SchemaFinding, 'path'> | undefined {
  if (key.startsWith('x-')) return undefined;
  const meant = likelyWord(key, KEYWORDS.keys());
  if (!meant) return { severity: 'warning', message: `"${key}" is not a schema keyword, and is ignored` };
  // Serving without a constraint that the author believes in would let wrong input through.
  const severity = KEYWORDS.get(meant) === 'annotation' ? 'warning' : 'error';
  return { severity, message: `"${key}" is not a schema keyword; did you mean "${meant}"?` };
}

function undeclaredRequired(schema: JsonObject): SchemaFinding[] {
  const declared = Object.keys(objectOf(schema.properties));
  if (declared.length === 0 || schema.allOf || schema.$ref) return [];
  return listOf(schema.required).flatMap((name) => {
    if (typeof name !== 'string' || declared.includes(name)) return [];
    const meant = likelyWord(name, declared);
    const message = `"${name}" is required but not among the properties${meant ? `; did you mean "${meant}"?` : ''}`;
    return [{ path: ['required'], severity: 'warning', message }];
  });
}
