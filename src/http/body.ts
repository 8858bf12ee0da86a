import { Ajv } from 'ajv';
import formats from 'ajv-formats';
import { Failure, messageOf } from '../core/errors.ts';
import { parseDocument, stringifyJson, type Json, type JsonDocument, type JsonObject } from '../core/json.ts';
import { noteBytes } from '../core/json-bytes.ts';
import { describeIssues, issuesOf } from '../skill/schema/validate.ts';
import type { App } from './app.ts';

const utf8 = new TextDecoder('utf-8', { fatal: true });

/** Requests are read, checked and answered with the one JSON codec, in place of Fastify's lossy defaults. */
export function useExactJson(app: App): void {
  app.decorateRequest('document', null as unknown as JsonDocument);
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('application/json', { parseAs: 'buffer' }, (request, body, done) => {
    try {
      request.document = parseDocument(utf8.decode(body as Buffer) || '{}');
      if (!request.document.repeatsKey) noteBytes(request.document.value, 'input', body as Buffer);
    } catch (error) {
      return done(new Failure('INVALID_PARAMS', `The body is not valid JSON: ${messageOf(error)}`));
    }
    done(null, request.document.value);
  });
  app.addHook('preValidation', (request, _reply, done) => {
    request.document ??= parseDocument('{}');
    if (request.body === undefined) request.body = request.document.value;
    done();
  });

  // Only what arrives as text is coerced. Each schema compiles on first use, to keep the start quick.
  // These are our own schemas, and compiling the meta-schema to check them would add 50 ms to the first call.
  const options = { useDefaults: true, strict: false, meta: false, validateSchema: false };
  const textual = formats.default(new Ajv({ ...options, coerceTypes: 'array' }));
  const exact = formats.default(new Ajv(options));
  app.setValidatorCompiler(({ schema, httpPart }) => {
    let isValid: ((value: unknown) => boolean) | undefined;
    return (value: Json) => {
      isValid ??= (httpPart === 'body' ? exact : textual).compile(schema);
      if (isValid(value)) return true;
      const issues = issuesOf(schema as JsonObject, value);
      return {
        error: new Failure('INVALID_PARAMS', `In the request's ${httpPart}: ${describeIssues(issues)}`, {
          issues,
        }),
      };
    };
  });
  app.setSerializerCompiler(() => stringifyJson);
  app.setReplySerializer((payload) => stringifyJson(payload));
}
