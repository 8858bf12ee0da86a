import type { Client } from '@modelcontextprotocol/client';
import { Call } from '../../core/call.ts';
import { EffectLog } from '../../core/effects.ts';
import { Failure } from '../../core/errors.ts';
import { packageVersion } from '../../core/files.ts';
import type { ServerReply, ServerRequest } from '../../guest/mcp-client.ts';
import { TEXT_LIMITS } from '../../sandbox/limits.ts';
import { expandVariables, maskText, secretMask } from '../../sandbox/secrets.ts';
import type { FetchRequest, FetchResponse } from '../../sandbox/task.ts';
import { shorten } from '../../schema/values.ts';
import type { KindServices, StreamListener } from '../kind.ts';
import { type Connection, type ToolRun, untilCancelled } from './connection.ts';
import type { HttpTransport } from './http-transport.ts';
import { MCP_SERVER_LIMITS } from './limits.ts';

/** A session with a Streamable HTTP server. Its requests go through the service's fetch, within the skill's grants. */
export class HttpConnection implements Connection {
  isClosed = false;
  readonly #url: string;
  readonly #services: Pick<KindServices, 'fetch' | 'env'>;
  #connecting: Promise<Client> | undefined;
  #transport: HttpTransport | undefined;
  /** The credentials that the grant's headers have added. */
  #maskedValues: readonly string[] = [];

  constructor(url: string, services: Pick<KindServices, 'fetch' | 'env'>) {
    this.#url = url;
    this.#services = services;
  }

  async request(run: ToolRun, request: ServerRequest): Promise<ServerReply> {
    const { call, skill } = run;
    call.start();
    const mask = (text: string): string =>
      shorten(
        secretMask(skill, this.#services.env)(maskText(text, this.#maskedValues)),
        TEXT_LIMITS.messageLength,
      );
    // The client is large, and most services never need it.
    const [{ sendRequest }, { failureOf, withExactIntegers }] = await Promise.all([
      import('../../guest/mcp-client.ts'),
      import('./http-transport.ts'),
    ]);
    const connecting = (this.#connecting ??= this.#connect(run)).catch((thrown: unknown) => {
      throw failureOf(thrown, mask);
    });
    const client = await untilCancelled(connecting, call).catch((failure: unknown) => {
      // A handshake that outlasts a whole call is not waited for again.
      this.isClosed ||= call.cancelled?.code !== 'CANCELLED';
      throw failure;
    });
    const { traceparent, onEvent } = call;
    try {
      return await withExactIntegers(request, (marked) =>
        sendRequest(client, marked, {
          signal: call.signal,
          headers: traceparent ? { traceparent } : undefined,
          onProgress:
            onEvent &&
            ((fraction, message) =>
              onEvent({
                type: 'progress',
                fraction: Math.min(1, Math.max(0, fraction)),
                message: message && mask(message),
              })),
        }),
      );
    } catch (thrown) {
      this.isClosed ||= this.#transport!.hasExpired;
      throw call.cancelled ?? failureOf(thrown, mask);
    } finally {
      call.mask(this.#maskedValues);
    }
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await this.#transport?.end(MCP_SERVER_LIMITS.closeMs);
  }

  async #connect(run: ToolRun): Promise<Client> {
    const [{ connectClient }, { HttpTransport }] = await Promise.all([
      import('../../guest/mcp-client.ts'),
      import('./http-transport.ts'),
    ]);
    const url = URL.parse(expandVariables(this.#url, run.skill, this.#services.env));
    if (!url) throw new Failure('UNAVAILABLE', 'mcp.url is not a URL. Is its variable granted and set?');
    // The session outlives its first call, and keeps neither that call nor its input.
    const {
      call: { caller, secrets, effectsAllowed, stubs },
      skill,
    } = run;
    const newRun = (): ToolRun => ({ call: new Call({ caller, secrets, effectsAllowed, stubs }), skill });
    this.#transport = new HttpTransport(url, (...args) => this.#fetch(newRun(), ...args));
    return connectClient(this.#transport, 'auto', packageVersion);
  }

  /** Each request has a call of its own, whose effect log says whether a failed request may have been acted on. */
  async #fetch(
    run: ToolRun,
    request: FetchRequest,
    signal: AbortSignal | undefined,
    onStream: StreamListener,
  ): Promise<FetchResponse> {
    const { call, skill } = run;
    const effects = (call.effects = new EffectLog(
      { id: skill.id, idempotent: false, readOnly: false },
      call,
    ));
    const cancel = (): void => call.cancel();
    if (signal?.aborted) cancel();
    signal?.addEventListener('abort', cancel);
    try {
      return await this.#services.fetch(run, request, (head) => {
        this.#maskedValues = call.maskedValues;
        return onStream(head);
      });
    } catch (thrown) {
      effects.endAttempt({ verdict: false });
      throw Failure.from(thrown).with({ origin: effects.isUnsafeToRepeat ? undefined : 'load' });
    } finally {
      signal?.removeEventListener('abort', cancel);
    }
  }
}
