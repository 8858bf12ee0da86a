import { oncePerSchema } from './once.ts';
import { Shape } from './shape.ts';

/** The arguments that every valid call gives. */
export const requiredNames = oncePerSchema((schema): readonly string[] => {
  const { branches } = new Shape(schema);
  return [...(branches[0]?.required ?? [])].filter((name) =>
    branches.every(({ required }) => required.has(name)),
  );
});
