import { Failure } from '../../core/errors.ts';
import { tryJson } from '../../core/json-values.ts';
import { stringifyJson, type Json, type JsonObject } from '../../core/json.ts';
import { jsonIn, withoutReasoning } from '../../model/answer.ts';
import type { Answer, Message, ModelClient } from '../../model/client.ts';
import type { Reviews } from '../../store/reviews.ts';
import type { Telemetry } from '../../telemetry/telemetry.ts';
import type { Run, Runner } from '../runner.ts';
import { consult } from './consult.ts';
import { correction, systemPrompt } from './prompt.ts';

interface Parts {
  model: ModelClient;
  reviews: Reviews;
  telemetry: Telemetry;
}

/** The model answers, and has one more try if its answer is refused. After that, a person has to look. */
export function createModelRunner({ model, reviews, telemetry }: Parts): Runner {
  return async (run) => {
    const { call, skill, input } = run;
    if (skill.implementation.kind !== 'model') throw new Error(`${skill.id} is not model-backed.`);
    call.start();
    const messages: Message[] = [
      { role: 'system', content: systemPrompt(skill, skill.implementation.instructions) },
      { role: 'user', content: stringifyJson(input) },
    ];
    let answer = await consult(model, run, messages, skill.outputSchema);
    let result = await judge(run, answer);
    if (result instanceof Failure) {
      messages.push(
        // Some servers refuse an empty message.
        { role: 'assistant', content: answer.text || '(empty)' },
        { role: 'user', content: correction(result.message) },
      );
      answer = await consult(model, run, messages, skill.outputSchema);
      result = await judge(run, answer);
    }
    if (!(result instanceof Failure)) return { data: result, checked: true };
    if (call.isTraffic) {
      const data = call.recorded ? { input, answer: answer.text, error: result.body } : undefined;
      await reviews
        .add({ invocationId: call.root.id, skill: skill.id, version: skill.version, data })
        .catch((err: unknown) =>
          telemetry.log.error({ id: call.id, err }, 'A case for review was not stored.'),
        );
    }
    throw result;
  };
}

async function judge(run: Run, { text, cutOff }: Answer): Promise<Json | Failure> {
  if (cutOff) return new Failure('INVALID_OUTPUT', "The model's answer was cut off; it has to be shorter.");
  const data = dataIn(withoutReasoning(text), run.skill.outputSchema);
  if (data === undefined)
    return new Failure(
      'INVALID_OUTPUT',
      `The model's answer is ${text.trim() ? 'not valid JSON' : 'empty'}.`,
    );
  return (await run.check(data)) ?? data;
}

/** Prose is an output too, for a skill that has no schema or asks for a string. */
function dataIn(text: string, schema: JsonObject | undefined): Json | undefined {
  if (text === '') return undefined;
  if (schema && schema.type !== 'string') return jsonIn(text);
  const whole = tryJson(text.replace(/^```(?:json)?\s([^]*)```$/i, '$1'));
  return typeof whole === 'string' || (!schema && whole && typeof whole === 'object') ? whole : text;
}
