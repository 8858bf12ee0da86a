import { Type, type Static } from '@sinclair/typebox';
import type { FastifyRequest } from 'fastify';
import { argumentsAt, argumentsText, type Arguments } from '../core/arguments.ts';
import { Failure } from '../core/errors.ts';
import { parseDocument, type JsonDocument, type JsonObject } from '../core/json.ts';
import type { CallFile } from '../core/outcome.ts';
import { decodeFile } from '../invoke/files.ts';
import { INVOKE_LIMITS } from '../invoke/limits.ts';
import { parseContext } from './call.ts';
import { HTTP_LIMITS } from './limits.ts';
import { AnyObject } from './schemas.ts';

export const Input = Type.Unknown({
  description: 'The arguments: an object, or the JSON text that a model wrote',
});

export const InvokeBody = Type.Object(
  {
    input: Type.Optional(Input),
    context: Type.Optional(AnyObject),
    files: Type.Optional(
      Type.Unsafe<Record<string, string | { base64: string }>>({
        type: 'object',
        description: 'Files for the request folder, by relative path',
        additionalProperties: Type.Union([Type.String(), Type.Object({ base64: Type.String() })]),
      }),
    ),
    files_from: Type.Optional(
      Type.String({ description: 'An earlier call, whose kept files are put in place' }),
    ),
  },
  { additionalProperties: false, examples: [{ input: {} }] },
);

export interface InvokeFields {
  arguments: Arguments;
  context?: JsonObject;
  files?: CallFile[];
  filesFrom?: string;
}

export function fieldsOfJson(document: JsonDocument): InvokeFields {
  const { context, files, files_from: filesFrom } = document.value as Static<typeof InvokeBody>;
  const received = argumentsAt(document, ['input']);
  // A key that repeats inside the input is the pipeline's to judge.
  if (
    document.repeatsKey &&
    !(argumentsText(received).startsWith('{') && parseDocument(argumentsText(received)).repeatsKey)
  )
    throw new Failure('INVALID_PARAMS', 'The body gives two values for one key.');
  return { arguments: received, context, filesFrom, files: files && Object.entries(files).map(decodeFile) };
}

/** Fields `input`, `context` and `files_from`; each file part goes to the path that its file name gives. */
export async function fieldsOfMultipart(request: FastifyRequest): Promise<InvokeFields> {
  const { bodyBytes } = HTTP_LIMITS;
  const limits = { fileSize: bodyBytes, fieldSize: bodyBytes, parts: INVOKE_LIMITS.filesPerCall + 3 };
  const texts = new Map<string, string>();
  const files: CallFile[] = [];
  let bytes = 0;
  // Every part is read as bytes, so that the plugin parses no JSON and rounds no integer.
  for await (const part of request.files({ limits, preservePath: true, isPartAFile: () => true })) {
    const content = await part.toBuffer();
    if ((bytes += content.length) > bodyBytes)
      throw new Failure('TOO_LARGE', `A body holds at most ${bodyBytes} bytes.`);
    if (['input', 'context', 'files_from'].includes(part.fieldname) && !texts.has(part.fieldname))
      texts.set(part.fieldname, new TextDecoder().decode(content));
    else if (part.filename) files.push({ path: part.filename, content });
    else
      throw new Failure(
        'INVALID_PARAMS',
        'A part must be a file, or one each of input, context and files_from.',
      );
  }
  const context = texts.get('context');
  return {
    arguments: { source: 'text', text: texts.get('input') ?? '{}' },
    context: context === undefined ? undefined : parseContext(context),
    files,
    filesFrom: texts.get('files_from'),
  };
}
