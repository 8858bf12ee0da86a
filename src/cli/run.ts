import { createInterface, type Interface } from 'node:readline';
import type { Service } from '../app/service.ts';
import { Call, LOCAL_CALLER, newCallId, type CallOptions } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { stringifyJson } from '../core/json.ts';
import type { Outcome } from '../core/outcome.ts';
import { approvalDenied, type ApprovalRequest } from '../invoke/approval.ts';
import { Checkpoints } from '../invoke/checkpoints.ts';
import type { InvokeRequest } from '../invoke/prepared-call.ts';
import { isSuspended } from '../kinds/kind.ts';
import { DAY_MS } from '../core/units.ts';
import type { Skill } from '../skill/skill.ts';
import { printable, ProgressBar } from './output.ts';

/** Runs a call in this process. Whenever it needs approval, the person at the terminal is asked. */
export async function runWithApprovals(
  service: Service,
  request: Omit<InvokeRequest, 'call'>,
  options: Pick<CallOptions, 'context' | 'secrets'>,
): Promise<Outcome> {
  const id = newCallId();
  const checkpoints = new Checkpoints();
  for (;;) {
    const bar = new ProgressBar();
    const call = new Call({ ...options, id, caller: LOCAL_CALLER, onEvent: bar.show });
    const terminal = debuggerTerminal();
    if (typeof request.target !== 'string') call.askDebugger = terminal.ask;
    const cancel = (): void => call.cancel();
    process.once('SIGINT', cancel);
    const outcome = await service.pipeline.invoke({ ...request, call }, checkpoints.root);
    process.off('SIGINT', cancel);
    terminal.close();
    bar.end();
    if (outcome.success || !isSuspended(outcome)) return outcome;
    for (const approval of checkpoints.requests.splice(0)) {
      const refusal = await ask(service, id, approval);
      if (refusal) return { ...outcome, ...checkpoints.describeFailure(refusal) };
      checkpoints.approved.add(approval.fingerprint);
    }
  }
}

const DEFAULT_INSPECT_PORT = 9229;

/** The skill as it runs under a debugger: one call in a worker, with time for a person to step through it. */
export function forDebugging({ registry }: Service, ref: string, port: number | true): Skill {
  const skill = registry.viewFor(LOCAL_CALLER).resolve(ref);
  if (!skill.implementation.entry)
    throw new Failure(
      'INVALID_PARAMS',
      `--inspect needs a handler, and ${skill.id} is a ${skill.kind.name} skill.`,
    );
  const inspectPort = port === true ? DEFAULT_INSPECT_PORT : port;
  return { ...skill, inspectPort, timeoutMs: DAY_MS, concurrency: 1, isolation: 'warm' };
}

/** Standard input is read only once pdb asks for a command. When it ends, the handler runs on. */
function debuggerTerminal(): { ask(this: void, output: string): Promise<string>; close(): void } {
  let reader: Interface | undefined;
  let lines: AsyncIterator<string, undefined> | undefined;
  return {
    async ask(output) {
      process.stderr.write(printable(output, '\n\t'));
      lines ??= (reader = createInterface(process.stdin))[Symbol.asyncIterator]();
      return (await lines.next()).value ?? 'continue';
    },
    close: () => reader?.close(),
  };
}

/** Returns the failure, unless the call is approved. Piped input is no answer, since a program may have written it. */
async function ask(
  { audit }: Service,
  callId: string,
  { call }: ApprovalRequest,
): Promise<Failure | undefined> {
  const { skill, version, step } = call;
  if (!process.stdin.isTTY)
    return new Failure(
      'APPROVAL_REQUIRED',
      `${skill} needs the approval of a person. Run this in a terminal, or use "skillhost job submit".`,
      { step },
    );
  console.error(`This call needs your approval:\n${printable(stringifyJson(call, 2), '\n')}`);
  const terminal = createInterface(process.stdin, process.stderr);
  const answer = await new Promise<string>((resolve) =>
    terminal.once('close', () => resolve('')).question('Run it? [y/N] ', resolve),
  );
  terminal.close();
  const approved = /^y(es)?$/i.test(answer.trim());
  await audit.record({
    action: approved ? 'approval.approved' : 'approval.denied',
    subject: skill,
    who: LOCAL_CALLER.owner,
    from: 'terminal',
    detail: { call_id: callId, version },
  });
  return approved ? undefined : approvalDenied(call);
}
