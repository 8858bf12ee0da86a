import type { JsonObject } from '../../core/json.ts';
import { requiredNames } from '../../skill/schema/required.ts';
import { Shape } from '../../skill/schema/shape.ts';

export interface Parameter {
  name: string;
  shape: Shape;
  required: boolean;
}

export function parametersOf(schema: JsonObject): Parameter[] {
  const required = requiredNames(schema);
  const declared = new Shape(schema).branches.flatMap((branch) => [...branch.properties]);
  const undeclared = required.filter((name) => !declared.some(([other]) => other === name));
  const shapes = new Map([
    ...declared,
    ...undeclared.map((name) => [name, new Shape(schema, [true])] as const),
  ]);
  return [...shapes].map(([name, shape]) => ({ name, shape, required: required.includes(name) }));
}

export function textKeyword({ shape }: Parameter, keyword: string): string | undefined {
  const value = shape.keyword(keyword);
  return typeof value === 'string' ? value : undefined;
}
