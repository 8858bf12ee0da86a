/** Reads the signatures of a skill's functions in the sandbox, and compares a handler's with its manifest. */
import { cp, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Call, LOCAL_CALLER } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { builtFile, withTempFolder } from '../core/files.ts';
import type { JsonObject } from '../core/json.ts';
import type { Signature } from '../guest/protocol.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { normalizeSchema } from '../schema/normalize.ts';
import { Shape } from '../schema/shape.ts';
import { type Skill, toSourceFile } from '../skill/skill.ts';
import { argumentBreaks, typesOf } from './breaking-changes.ts';
import { CHECK_LIMITS } from './limits.ts';
import type { Check, Violation } from './rules.ts';

type Runner = Pick<Sandbox, 'run'>;

/**
 * Imports one of the skill's files with effects off, and describes its public functions or exported tools. With
 * `handlerOnly`, it describes only what the file offers as a handler.
 */
export function readSignatures(
  sandbox: Runner,
  skill: Skill,
  file: string,
  handlerOnly = false,
): Promise<Signature[]> {
  const entry = toSourceFile(`_skillhost_signatures.${file.endsWith('.py') ? 'py' : 'mjs'}`);
  const code =
    entry.language === 'python'
      ? 'from skillhost._worker.signatures import describe as run\n'
      : `import { describe } from ${JSON.stringify(pathToFileURL(builtFile('guest/node/signatures.js')))};
         export const run = async ({ handler_only }) =>
           describe(await import(${JSON.stringify(`./${file}`)}), handler_only, (name) => import(name));`;
  // A copy of the skill with that code as its handler has the same packages, grants and limits.
  return withTempFolder(async (folder) => {
    await cp(await skill.source.snapshot(), folder, { recursive: true });
    await writeFile(join(folder, entry.path), code);
    const source = {
      ...skill.source,
      files: [...skill.source.files, entry.path],
      snapshot: () => Promise.resolve(folder),
    };
    const call = new Call({ caller: LOCAL_CALLER, purpose: 'test', effectsAllowed: false });
    call.setTimeout(CHECK_LIMITS.signatureMs);
    const { data } = await sandbox
      .run({
        call,
        skill: { ...skill, source, implementation: { entry }, outputSchema: undefined, isolation: 'fresh' },
        role: 'handler',
        input: { file, handler_only: handlerOnly },
        serve: () =>
          Promise.reject(
            new Failure('PERMISSION_DENIED', 'Code cannot send requests while it is being read.'),
          ),
      })
      .finally(() => call.finish());
    return data as unknown as Signature[];
  });
}

/** A JavaScript function has no signature at run time, so only a default export, which may be a tool, is read. */
export function signatureCheck(sandbox: Runner): Check {
  return async function* ({ skill }) {
    const { entry } = skill.implementation;
    if (!entry) return;
    const code = await readFile(join(await skill.source.snapshot(), entry.path), 'utf8');
    if (entry.language === 'node' && !/\bdefault\b/.test(code)) return;
    try {
      const [signature] = await readSignatures(sandbox, skill, entry.path, true);
      if (signature?.input_schema)
        yield* compareInputs(skill.inputSchema, normalizeSchema(signature.input_schema).schema);
      if (signature?.output_schema && skill.outputSchema)
        yield* compareOutputs(skill.outputSchema, signature.output_schema);
    } catch (thrown) {
      const message = `The handler's signature could not be read: ${Failure.from(thrown).message}`;
      yield { rule: 'unread-signature', at: { file: join(skill.source.folder, entry.path) }, message };
    }
  };
}

function* compareInputs(manifestSchema: JsonObject, handlerSchema: JsonObject): Generator<Violation> {
  const [manifest, handler] = [new Shape(manifestSchema), new Shape(handlerSchema)];
  const [accepted] = handler.branches;
  const declared = new Map(manifest.branches.flatMap(({ properties }) => [...properties]));
  // Without declared parameters, the manifest leaves the arguments to the handler.
  if (!accepted || handler.branches.length > 1 || (declared.size === 0 && !manifestSchema.properties)) return;
  const reported = new Set<string>();
  for (const name of new Set([...accepted.properties.keys(), ...declared.keys()])) {
    const [sent, taken] = [declared.get(name), accepted.properties.get(name)];
    const isAlwaysSent =
      manifest.branches.every(({ required }) => required.has(name)) || sent?.keyword('default') !== undefined;
    const violation = (rule: Violation['rule'], message: string): Violation => {
      reported.add(name);
      return { rule, at: ['input_schema', 'properties', name], message };
    };
    if (accepted.required.has(name) && !isAlwaysSent)
      yield violation(
        'signature-mismatch',
        `The handler needs "${name}", but input_schema does not require it.`,
      );
    else if (sent && taken && areDisjoint(sent, taken))
      yield violation(
        'signature-mismatch',
        `"${name}" is ${typesOf(sent)} in input_schema, but the handler takes ${typesOf(taken)}.`,
      );
    else if (!taken && !handlerSchema.additionalProperties)
      yield violation(
        'signature-differs',
        `input_schema has "${name}", but the handler has no such parameter and never gets it.`,
      );
    else if (!sent && !isAlwaysSent && !manifestSchema.additionalProperties)
      yield violation(
        'signature-differs',
        `The handler has the parameter "${name}", but input_schema does not.`,
      );
  }
  for (const { path, change } of argumentBreaks(manifestSchema, handlerSchema)) {
    // A hint such as `dict` names no fields, and accepts them all.
    if (path.length === 0 || reported.has(path[1]!) || change.endsWith('was removed')) continue;
    const message = `The handler accepts less than input_schema does. From the manifest to the handler, ${change}.`;
    yield { rule: 'signature-differs', at: ['input_schema', ...path], message };
  }
}

function* compareOutputs(manifestSchema: JsonObject, handlerSchema: JsonObject): Generator<Violation> {
  const [expected, returned] = [new Shape(manifestSchema), new Shape(normalizeSchema(handlerSchema).schema)];
  // An object may be a wrapper around the result, or a failure.
  if (typesOf(returned).includes('object') || !areDisjoint(expected, returned)) return;
  const message = `The result is ${typesOf(expected)} in output_schema, but the handler returns ${typesOf(returned)}.`;
  yield { rule: 'signature-mismatch', at: ['output_schema'], message };
}

function areDisjoint(one: Shape, other: Shape): boolean {
  const [a, b] = [one, other].map(({ branches }) =>
    branches.flatMap(({ types }) => types).filter((type) => type !== 'null'),
  );
  return a!.length > 0 && b!.length > 0 && !a!.some((type) => b!.includes(type));
}
