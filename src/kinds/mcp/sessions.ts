import { hash } from 'node:crypto';
import { Call } from '../../core/call.ts';
import { Failure } from '../../core/errors.ts';
import { Shares } from '../../core/fair-share.ts';
import type { ServerReply, ServerRequest } from '../../guest/mcp-client.ts';
import { credentialNames } from '../../sandbox/secrets.ts';
import type { Skill } from '../../skill/skill.ts';
import type { KindServices } from '../kind.ts';
import type { Connection, ToolRun } from './connection.ts';
import { HttpConnection } from './http.ts';
import { MCP_SERVER_LIMITS } from './limits.ts';
import { StdioConnection } from './stdio.ts';

export type SessionServices = Pick<KindServices, 'sandbox' | 'fetch' | 'env'>;

interface Session {
  readonly key: string;
  /** The server, and whose calls it serves. Sessions for other versions or edits of the server have the same. */
  readonly owner: string;
  /** Whose share it counts against. */
  readonly openedBy: string;
  readonly version: string;
  readonly connection: Connection;
  /** The server has answered at least once. */
  hasWorked?: boolean;
  usedAtMs: number;
  calls: number;
  isBeingChecked?: boolean;
  timer?: NodeJS.Timeout;
}

/** Keeps one session for each server and caller, so that the server's state lasts and never crosses callers. */
export class Sessions {
  readonly #services: SessionServices;
  readonly #sessions = new Map<string, Session>();
  readonly #shares = new Shares(MCP_SERVER_LIMITS.sessions);
  readonly #definitions = new WeakMap<Skill, { digest: string; secrets: string[] }>();

  constructor(services: SessionServices) {
    this.#services = services;
  }

  /** Rejects with a `Failure`, whose `origin` is `load` if the server certainly did not act on the request. */
  async request(run: ToolRun, request: ServerRequest): Promise<ServerReply> {
    const { call, skill } = run;
    if (skill.isolation === 'fresh' || call.stubs?.fetch) {
      const connection = this.#connect(run);
      return connection.request(run, request).finally(() => connection.close());
    }
    const session = this.#sessionFor(run);
    try {
      return await this.#use(session, run, request);
    } catch (thrown) {
      const { code, origin } = Failure.from(thrown);
      if (origin !== 'load' || !session.connection.isClosed || call.cancelled) throw thrown;
      if (!session.hasWorked && !(code === 'OVERLOADED' && (await this.#closeLongestIdle()))) throw thrown;
      return this.#use(this.#sessionFor(run), run, request);
    }
  }

  async #use(session: Session, run: ToolRun, request: ServerRequest): Promise<ServerReply> {
    session.calls++;
    try {
      const reply = await session.connection.request(run, request);
      session.hasWorked = true;
      return reply;
    } finally {
      session.calls--;
      session.usedAtMs = performance.now();
      if (session.connection.isClosed) this.#closeWhenIdle(session, 0);
      else if (run.call.cancelled) void this.#closeIfStuck(session, run);
      session.timer?.refresh();
    }
  }

  #sessionFor(run: ToolRun): Session {
    const { call, skill } = run;
    const { digest, secrets } = this.#definitionOf(skill);
    // With other secrets, the same key calls on behalf of someone else.
    const credentials =
      secrets.length > 0 && hash('sha256', JSON.stringify(secrets.map((name) => call.secrets?.[name])));
    const caller = skill.isolation === 'shared' ? '' : call.caller.owner;
    const owner = `${skill.groupId} ${call.effectsAllowed} ${call.purpose === 'test'} ${credentials} ${caller}`;
    const key = `${digest} ${owner}`;
    const existing = this.#sessions.get(key);
    if (existing && !existing.connection.isClosed) return existing;

    if (existing) this.#forget(existing);
    const openedBy = call.caller.owner;
    if (!this.#shares.admits(openedBy)) void this.#closeLongestIdle(openedBy);
    if (!this.#shares.admits(openedBy))
      throw new Failure('OVERLOADED', 'Too many sessions with MCP servers are open.', { origin: 'load' });
    // An edit replaces a version at once, but a canary alternates with another version.
    for (const other of this.#sessions.values())
      if (other.owner === owner)
        this.#closeWhenIdle(other, other.version === skill.version ? 0 : MCP_SERVER_LIMITS.shortIdleMs);
    const { version } = skill;
    const connection = this.#connect(run);
    const session = { key, owner, openedBy, version, connection, usedAtMs: performance.now(), calls: 0 };
    this.#sessions.set(key, session);
    this.#shares.add(openedBy, 1);
    this.#closeWhenIdle(session, call.isTraffic ? MCP_SERVER_LIMITS.idleMs : MCP_SERVER_LIMITS.shortIdleMs);
    return session;
  }

  /** What a session cannot change once it is open. A reload of the policy or the variables creates new skills. */
  #definitionOf(skill: Skill): { digest: string; secrets: string[] } {
    let definition = this.#definitions.get(skill);
    if (!definition) {
      const { env, secrets } = credentialNames(skill);
      const values = env.map((name) => this.#services.env[name]);
      const fixed = [
        skill.digest,
        skill.version,
        skill.permissions,
        skill.memoryBytes,
        skill.concurrency,
        values,
      ];
      this.#definitions.set(skill, (definition = { digest: hash('sha256', JSON.stringify(fixed)), secrets }));
    }
    return definition;
  }

  #connect({ skill }: ToolRun): Connection {
    const { server } = skill.implementation;
    return 'url' in server
      ? new HttpConnection(server.url, this.#services)
      : new StdioConnection(server, this.#services);
  }

  #closeWhenIdle(session: Session, idleMs: number): void {
    clearTimeout(session.timer);
    session.timer = setTimeout(() => void (session.calls === 0 && this.#close(session)), idleMs).unref();
  }

  /** A server that ignores a cancellation, for example in an endless loop, would make every later call time out. */
  async #closeIfStuck(
    session: Session,
    { call: { caller, secrets, effectsAllowed }, skill }: ToolRun,
  ): Promise<void> {
    if (session.isBeingChecked) return;
    session.isBeingChecked = true;
    const call = new Call({ caller, secrets, effectsAllowed });
    const timer = setTimeout(() => call.cancel(), MCP_SERVER_LIMITS.responsiveMs).unref();
    await session.connection.request({ call, skill }, { method: 'tools/list' }).catch(() => {});
    clearTimeout(timer);
    session.isBeingChecked = false;
    // A running call may be what keeps the server busy. If that call times out too, it is checked again.
    if (session.connection.isClosed || (call.cancelled && session.calls === 0)) await this.#close(session);
  }

  /** Of one caller's sessions, or of all. */
  async #closeLongestIdle(caller?: string): Promise<boolean> {
    const idleSinceMs = performance.now() - MCP_SERVER_LIMITS.shortIdleMs;
    const [oldest] = [...this.#sessions.values()]
      .filter(({ calls, usedAtMs }) => calls === 0 && usedAtMs < idleSinceMs)
      .filter(({ openedBy }) => caller === undefined || openedBy === caller)
      .sort((a, b) => a.usedAtMs - b.usedAtMs);
    if (oldest) await this.#close(oldest);
    return oldest !== undefined;
  }

  #forget(session: Session): void {
    if (this.#sessions.get(session.key) !== session) return;
    this.#sessions.delete(session.key);
    this.#shares.add(session.openedBy, -1);
  }

  #close(session: Session): Promise<void> {
    this.#forget(session);
    clearTimeout(session.timer);
    session.timer = undefined;
    return session.connection.close();
  }
}
