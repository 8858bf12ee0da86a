import { type JsonObject, stringifyJson } from '../core/json.ts';
import { type Branch, Shape } from '../schema/shape.ts';
import { TYPES } from '../schema/values.ts';
import type { Skill } from '../skill/skill.ts';
import { TOOL_LIMITS } from './limits.ts';

/** The depths to try, in order. Objects and arrays below the depth are shown without their members. */
const DEPTHS = [6, 4, 3, 2, 1];
const MAX_ENUM_VALUES = 12;
const SCRIPT_OUTPUT = '{exit_code: integer, stdout: string, stderr: string}';

const cache = new WeakMap<Skill, string>();

/** How code calls a skill, in TypeScript's notation: `skills.find({query: string, limit?: integer}) -> string[]`. */
export function signatureOf(skill: Skill): string {
  let signature = cache.get(skill);
  if (signature) return signature;
  const { id, inputSchema, outputSchema, kind } = skill;
  const name = isIdentifier(id) ? `skills.${id}` : `skills["${id}"]`;
  const output = outputSchema ? typeOf(outputSchema) : kind.runsScripts ? SCRIPT_OUTPUT : 'any';
  cache.set(skill, (signature = `${name}(${typeOf(inputSchema)}) -> ${output}`));
  return signature;
}

/** The most detailed form that is short enough. */
function typeOf(schema: JsonObject): string {
  for (const depth of DEPTHS) {
    const budget = { nodes: TOOL_LIMITS.typeChars };
    const type = unionOf(new Shape(schema), depth, budget);
    if (budget.nodes > 0 && type.length <= TOOL_LIMITS.typeChars) return type;
  }
  return unionOf(new Shape(schema), 0, { nodes: 0 });
}

/** `budget` bounds the work for a recursive schema. */
function unionOf({ branches }: Shape, depth: number, budget: { nodes: number }): string {
  const left = --budget.nodes > 0 ? depth : 0;
  const types = new Set(branches.flatMap((branch) => typesOf(branch, left, budget)));
  return types.size === 0 || types.has('any') ? 'any' : [...types].join(' | ');
}

function typesOf(branch: Branch, depth: number, budget: { nodes: number }): string[] {
  const { allowed, types, properties } = branch;
  if (allowed && allowed.length <= MAX_ENUM_VALUES) return allowed.map((value) => stringifyJson(value));
  const isUntyped = types.length === TYPES.length;
  if (isUntyped && properties.size === 0) return ['any'];
  return (isUntyped ? ['object'] : types)
    .filter((type) => type !== 'integer' || !types.includes('number'))
    .map((type) => {
      if (type === 'object') return depth > 0 ? objectType(branch, depth - 1, budget) : type;
      if (type !== 'array') return type;
      const item = depth > 0 ? unionOf(branch.item(Infinity), depth - 1, budget) : 'any';
      return item.includes(' | ') ? `Array<${item}>` : `${item}[]`;
    });
}

function objectType(branch: Branch, depth: number, budget: { nodes: number }): string {
  const members = [...branch.properties].map(([name, shape]) => {
    const key = isIdentifier(name) ? name : JSON.stringify(name);
    return `${key}${branch.required.has(name) ? '' : '?'}: ${unionOf(shape, depth, budget)}`;
  });
  if (members.length > 0) return `{${members.join(', ')}}`;
  const values = unionOf(branch.otherProperties, depth, budget);
  return values === 'any' ? 'object' : `Record<string, ${values}>`;
}

function isIdentifier(name: string): boolean {
  return /^[A-Za-z_]\w*$/.test(name);
}
