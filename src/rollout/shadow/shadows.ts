import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { Counter } from 'prom-client';
import { argumentsText } from '../../core/arguments.ts';
import { Call } from '../../core/call.ts';
import { stringifyJson } from '../../core/json.ts';
import type { Outcome } from '../../core/outcome.ts';
import type { InvokeRequest, Observer } from '../../invoke/request.ts';
import type { Registry } from '../../registry/registry.ts';
import type { Skill } from '../../skill/definition.ts';
import type { LogBuffer } from '../../store/rollout/log-buffer.ts';
import type { Telemetry } from '../../telemetry/telemetry.ts';
import { SHADOW_LIMITS } from '../limits.ts';
import { argumentsOf, receivedOf, wasNotTried } from '../received.ts';
import { compareRun, type ShadowRun } from './run.ts';

export interface ShadowParts {
  registry: Registry;
  runs: LogBuffer<ShadowRun>;
  invoke(request: InvokeRequest): Promise<Outcome>;
  callsInFlight(): number;
  telemetry: Telemetry;
}

interface Sample {
  request: InvokeRequest;
  stable: Skill;
  live: Outcome;
}

/** Runs a share of the calls that the stable version answered again on the candidate, with effects off. */
export class Shadows {
  /** By skill, since its last stored run. */
  readonly dropped = new Map<string, number>();
  readonly #parts: ShadowParts;
  readonly #limit = pLimit(SHADOW_LIMITS.concurrency);
  /** A step's sample waits for the whole call's answer. */
  readonly #heldByRoot = new WeakMap<Call, Sample[]>();
  readonly #running = new Set<Call>();
  readonly #count: Counter<'skill' | 'result'>;
  #waitingBytes = 0;
  #closed = false;

  constructor(parts: ShadowParts) {
    this.#parts = parts;
    this.#count = new Counter({
      name: 'skillhost_shadow_runs_total',
      help: 'Calls sampled for a shadow run, by what came of them.',
      labelNames: ['skill', 'result'],
      registers: [parts.telemetry.metrics],
    });
  }

  readonly observe: Observer = ({ request, skill, outcome }) => {
    const { call } = request;
    const { releases } = this.#parts.registry.catalog.state;
    if (releases.size === 0 || !call.isTraffic) return;
    const release = skill && releases.get(skill.id);
    const isDrawn =
      release?.shadow && release.stable === skill?.version && Math.random() * 100 < release.shadow.percent;
    if (isDrawn && !wasNotTried(outcome)) {
      const held = this.#heldByRoot.get(call.root) ?? [];
      if (held.length < SHADOW_LIMITS.waiting)
        this.#heldByRoot.set(call.root, [...held, { request, stable: skill, live: outcome }]);
      else this.#drop(skill.id);
    }
    if (!call.parent) for (const sample of this.#heldByRoot.get(call) ?? []) this.#enqueue(sample);
  };

  close(): void {
    this.#closed = true;
    for (const call of this.#running) call.cancel();
  }

  #enqueue(sample: Sample): void {
    const isFull =
      this.#limit.pendingCount >= SHADOW_LIMITS.waiting || this.#waitingBytes >= SHADOW_LIMITS.waitingBytes;
    if (isFull) return this.#drop(sample.stable.id);
    const bytes = weightOf(sample);
    const answered = sleep(SHADOW_LIMITS.pauseMs);
    const giveUpAt = performance.now() + SHADOW_LIMITS.patienceMs;
    this.#waitingBytes += bytes;
    this.#limit(() => answered.then(() => this.#run(sample, giveUpAt)))
      .catch((error: unknown) => this.#parts.telemetry.log.error({ err: error }, 'a shadow run failed'))
      .finally(() => (this.#waitingBytes -= bytes));
  }

  async #run({ request, stable, live }: Sample, giveUpAt: number): Promise<void> {
    while (this.#parts.callsInFlight() > SHADOW_LIMITS.callsInFlight) {
      if (this.#closed || performance.now() > giveUpAt) return this.#drop(stable.id);
      await sleep(SHADOW_LIMITS.pauseMs);
    }
    const { catalog: all } = this.#parts.registry;
    const version = all.state.releases.get(stable.id)?.shadow?.version;
    const candidate = version === undefined ? undefined : all.runnable(stable.id, version);
    if (!candidate || this.#closed) return;

    const { caller, context, sessionId, traceparent } = request.call;
    const call = new Call({ caller, context, sessionId, traceparent, purpose: 'shadow', effects: false });
    const catalog = all.view;
    const received = receivedOf(request.arguments);
    const recorded = (call.recorded =
      request.call.recorded && catalog.mayRecord(stable) && catalog.mayRecord(candidate));
    this.#running.add(call);
    const outcome = await this.#parts.invoke({
      ...request,
      call,
      target: candidate,
      catalog,
      arguments: argumentsOf(received),
    });
    this.#running.delete(call);
    if (wasNotTried(outcome)) return this.#drop(stable.id);

    const run = compareRun({ stable, candidate, catalog, live, text: received.arguments, recorded }, outcome);
    const result = run.not_run ? 'not_run' : run.differences.length > 0 ? 'differed' : 'agreed';
    const dropped = this.dropped.get(stable.id) ?? 0;
    this.dropped.delete(stable.id);
    this.#count.inc({ skill: stable.id, result });
    this.#parts.runs.add({ subject: stable.id, kind: result, version: candidate.version }, () => ({
      ...run,
      dropped,
    }));
  }

  #drop(skill: string): void {
    this.dropped.set(skill, (this.dropped.get(skill) ?? 0) + 1);
    this.#count.inc({ skill, result: 'dropped' });
  }
}

function weightOf({ request, live }: Sample): number {
  const fileBytes = request.files?.reduce((sum, { content }) => sum + content.length, 0) ?? 0;
  return fileBytes + argumentsText(request.arguments).length + stringifyJson(live).length;
}
