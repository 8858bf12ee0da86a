import { Registry } from 'prom-client';
import { expect, test } from 'vitest';
import { agentCaller, Call, LOCAL_CALLER } from '../../src/core/call.ts';
import { Admission } from '../../src/invoke/admission.ts';
import { INVOKE_LIMITS } from '../../src/invoke/limits.ts';

const newCall = () => new Call({ caller: LOCAL_CALLER });

test('calls to an overloaded skill are rejected, while other skills and child calls are admitted', () => {
  const admission = new Admission(new Registry());
  const calls = Array.from({ length: INVOKE_LIMITS.callsPerSkill }, newCall);
  for (const call of calls) admission.enter(call, 'flooded');
  const refused = newCall();
  expect(() => admission.enter(refused, 'flooded')).toThrow('flooded already has');
  admission.leave(refused, 'flooded');
  expect(() => admission.enter(newCall(), 'flooded')).toThrow('flooded already has');
  admission.leave(calls[0], 'flooded');
  admission.enter(newCall(), 'flooded');
  admission.enter(newCall(), 'other');
  admission.enter(newCall().child(), 'flooded');
});

test('the total number of calls is limited', () => {
  const admission = new Admission(new Registry());
  for (let count = 0; count < INVOKE_LIMITS.totalCalls; count++) admission.enter(newCall(), `skill${count}`);
  expect(() => admission.enter(newCall(), 'one_more')).toThrow('The service already has');
});

test('at a limit, only callers that hold their share are rejected', () => {
  const admission = new Admission(new Registry());
  const enter = (agent: string) => admission.enter(new Call({ caller: agentCaller(agent) }), 'flooded');
  for (let count = 0; count < INVOKE_LIMITS.callsPerSkill; count++) enter('greedy');
  for (let count = 0; count < INVOKE_LIMITS.callsPerSkill / 2; count++) enter('modest');
  for (const agent of ['greedy', 'modest']) expect(() => enter(agent)).toThrow('flooded already has');
});
