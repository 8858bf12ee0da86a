import { hash, randomBytes } from 'node:crypto';
import { posix } from 'node:path';
import type { Policy } from '../auth/policy.ts';
import { Redaction } from '../auth/redaction.ts';
import type { CatalogView } from '../catalog/view.ts';
import type { Arguments } from '../core/arguments.ts';
import { Call, type Caller, type CallOptions, mayRead } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { parseJson, stringifyJson } from '../core/json.ts';
import type { CallFile, Outcome, OutputFile } from '../core/outcome.ts';
import { idOf } from '../core/ref.ts';
import { runPeriodically } from '../db/outages.ts';
import type { Store } from '../db/store.ts';
import { validateFiles } from '../invoke/files.ts';
import type { DurableCalls, Pipeline } from '../invoke/pipeline.ts';
import type { RunContext, RunResult, ServerFetch } from '../kinds/kind.ts';
import { quote } from '../schema/values.ts';
import type { Skill } from '../skill/skill.ts';
import { type RunImplementation, type WorkspaceConfig, workspaceConfig } from './config.ts';
import { WORKSPACE_LIMITS } from './limits.ts';
import { runCode, type RunData, type RunServices, timeoutOf } from './run.ts';
import { Sessions, type SessionsOptions } from './sessions.ts';
import { type Entry, isFile, type WorkspaceRow, WorkspaceStore } from './store.ts';

export interface WorkspacesOptions extends Pick<SessionsOptions, 'replica' | 'sandbox' | 'telemetry'> {
  store: Store;
  registry: { viewFor(caller: Caller): CatalogView };
  pipeline: Pick<Pipeline, 'submit'>;
  jobs: DurableCalls<{ id: string }> & { invoke: RunServices['invokeOrStore'] };
  policy: Pick<Policy, 'workspaces' | 'apply'>;
  encryption: Record<'encrypt' | 'decrypt', (id: string, text: string) => string>;
  dataDir: string;
  env: NodeJS.ProcessEnv;
  /** The prefix of links: the public URL, or ''. */
  baseUrl: string;
}

export interface NewWorkspace extends Pick<CallOptions, 'caller' | 'context' | 'secrets'> {
  skills?: readonly string[];
  files?: readonly CallFile[];
  /** A repeat with the same key returns the first workspace. */
  idempotencyKey?: string;
}

export interface WorkspaceInfo {
  id: string;
  caller: string;
  skills: string[];
  size: number;
  /** Whether it has a process. */
  active: boolean;
  created_at: string;
  expires_at: string;
}

export type WorkspaceFile = OutputFile & { modified_at: string };

type StoredCall = Pick<CallOptions, 'context' | 'secrets'>;

export function mayUseWorkspaces({ agent, workspaces }: Caller): boolean {
  return agent === undefined || workspaces === true;
}

/** Returns the workspaces if they are on and the caller may use them. */
export function requireWorkspaces(workspaces: Workspaces | undefined, caller: Caller): Workspaces {
  if (workspaces && mayUseWorkspaces(caller)) return workspaces;
  const cause = workspaces
    ? 'This agent may not use workspaces. An operator can give it `workspaces: true`.'
    : 'Workspaces are off. An operator can turn them on with --workspaces.';
  throw new Failure('PERMISSION_DENIED', cause);
}

/** Folders in which callers run their own code. Operators may look at any, and the admin may delete any. */
export class Workspaces {
  readonly #options: WorkspacesOptions;
  readonly #rows: WorkspaceStore;
  readonly #sessions: Sessions;
  readonly #config: () => WorkspaceConfig;
  readonly #stopSweeping: () => Promise<void>;
  readonly #installs = new WeakMap<WorkspaceConfig, Promise<unknown>>();

  /** Throws if the policy's grants for workspaces are not valid. */
  constructor(options: WorkspacesOptions) {
    const { store, policy, telemetry } = options;
    this.#options = options;
    this.#config = workspaceConfig(policy);
    const logError = (error: unknown): void =>
      telemetry.log.error({ err: error }, 'workspace maintenance failed');
    this.#installPackages().catch(logError);
    this.#rows = new WorkspaceStore(store);
    this.#sessions = new Sessions({
      ...options,
      rows: this.#rows,
      signals: store.signals,
      config: this.#config,
    });
    this.#stopSweeping = runPeriodically(WORKSPACE_LIMITS.sweepMs, () => this.sweep(), logError);
  }

  create(request: NewWorkspace): Promise<WorkspaceInfo> {
    const { caller, files, idempotencyKey: key } = request;
    const digits = key
      ? hash('sha256', JSON.stringify([caller.owner, key]))
      : randomBytes(12).toString('hex');
    const id = `ws_${digits.slice(0, 24)}`;
    return this.#sessions.inTurn(id, async () => {
      const earlier = key && (await this.#rows.find(id));
      const row = earlier ? await this.#use(id, caller) : await this.#insert(id, request);
      // An earlier attempt may have crashed before it stored the files.
      return infoOf(row.revision === 0 && files?.length ? await this.#storeFirstFiles(row, files) : row);
    });
  }

  async get(id: string, caller: Caller): Promise<WorkspaceInfo> {
    return infoOf(await this.#find(id, caller, 'read'));
  }

  /** An operator sees every caller's, or those of `owner`. */
  async list(
    caller: Caller,
    { owner, cursor = '', limit }: { owner?: string; cursor?: string; limit: number },
  ): Promise<{ workspaces: WorkspaceInfo[]; next_cursor: string | null }> {
    const rows = await this.#rows.list(mayRead(caller, '') ? owner : caller.owner, cursor, limit + 1);
    const workspaces = rows.slice(0, limit).map(infoOf);
    return { workspaces, next_cursor: rows.length > limit ? workspaces.at(-1)!.id : null };
  }

  /** Stops a run in progress. On another replica, that takes until its next check. */
  async delete(id: string, caller: Caller): Promise<void> {
    await this.#find(id, caller, caller.role === 'admin' ? 'read' : 'use');
    await this.#rows.delete(id);
    this.#sessions.abort(id, new Failure('CANCELLED', 'The workspace was deleted.'));
    await this.#sessions.inTurn(id, () => this.#sessions.end(id));
  }

  addSkills(id: string, caller: Caller, refs: readonly string[]): Promise<WorkspaceInfo> {
    return this.#sessions.inTurn(id, async () =>
      infoOf(await this.#addSkills(await this.#use(id, caller), caller, refs)),
    );
  }

  /** Ends the workspace's process, as a timeout would. */
  restart(id: string, caller: Caller): Promise<void> {
    return this.#sessions.inTurn(id, () => this.#use(id, caller).then(() => this.#sessions.end(id)));
  }

  /** Runs code through the pipeline, after the earlier runs. Throws only if the workspace cannot be used. */
  run(id: string, request: Call, args: Arguments, idempotencyKey?: string): Promise<Outcome> {
    const { pipeline, jobs } = this.#options;
    request.continuesAfterDisconnect = true;
    return this.#sessions.inTurn(id, async () => {
      const row = await this.#use(id, request.caller);
      const implementation: RunImplementation = { perform: (run, fetch) => this.#perform(row, run, fetch) };
      const target = { ...this.#config().skill, implementation };
      const call = this.#callIn(row, request);
      const key = idempotencyKey && hash('sha256', `${id} ${idempotencyKey}`);
      // The skill is synchronous and needs no approval, so it never becomes a job.
      const outcome = await pipeline.submit({ call, target, arguments: args }, jobs, { idempotencyKey: key });
      return outcome as Outcome;
    });
  }

  async listFiles(id: string, caller: Caller): Promise<WorkspaceFile[]> {
    await this.#prepareToRead(id, caller);
    const files = (await this.#rows.entries(id)).filter(isFile).sort((a, b) => (a.path < b.path ? -1 : 1));
    return files.map((entry) => this.#describeFile(id, entry));
  }

  async openFile(
    id: string,
    caller: Caller,
    path: string,
  ): Promise<WorkspaceFile & { parts: AsyncIterable<Buffer> }> {
    await this.#prepareToRead(id, caller);
    const entry = await this.#fileAt(id, path);
    return { ...this.#describeFile(id, entry), parts: this.#rows.read(id, entry) };
  }

  writeFile(id: string, caller: Caller, file: CallFile): Promise<WorkspaceFile> {
    return this.#change(id, caller, () =>
      this.#upload(id, validateFiles([file])).then(([written]) => written!),
    );
  }

  /** Replaces a file with what `edit` makes of it. No run on this replica comes in between. */
  editFile(
    id: string,
    caller: Caller,
    path: string,
    edit: (file: { size: number; parts: AsyncIterable<Buffer> }) => Promise<Buffer>,
  ): Promise<WorkspaceFile> {
    return this.#change(id, caller, async () => {
      const entry = await this.#fileAt(id, path);
      const content = await edit({ size: entry.size, parts: this.#rows.read(id, entry) });
      return (await this.#upload(id, [{ path: entry.path, content }], entry.type))[0]!;
    });
  }

  /** Deletes a file, or a folder with everything in it. */
  deleteFile(id: string, caller: Caller, requested: string): Promise<void> {
    return this.#change(id, caller, async () => {
      const target = normalizePath(requested);
      const paths = (await this.#rows.entries(id)).map(({ path }) => path);
      const remove = paths.filter((path) => path === target || path.startsWith(`${target}/`));
      if (remove.length === 0) throw noSuchFile(target);
      await this.#rows.commit(id, { remove }, this.#config());
    });
  }

  /** Deletes the files of expired workspaces. */
  async sweep(): Promise<void> {
    await this.#rows.sweep();
    await this.#options.store.reclaimSpace?.();
  }

  /** Call this after the last run has finished, and before the sandbox and the store close. */
  async close(): Promise<void> {
    await this.#stopSweeping();
    await this.#sessions.close();
  }

  async #insert(id: string, { caller, context, secrets, skills = [] }: NewWorkspace): Promise<WorkspaceRow> {
    const { perCaller, expiresMs } = this.#config();
    const call = stringifyJson({ context, secrets });
    const hasCredentials =
      secrets || (context && new Redaction(new Call({ caller }), []).learn({}, context).values.length > 0);
    const now = Date.now();
    const row: WorkspaceRow = {
      id,
      owner: caller.owner,
      skills: JSON.stringify(this.#mergeSkills(id, caller, [], skills)),
      call: hasCredentials ? this.#options.encryption.encrypt(id, call) : call,
      ...{ size: 0, revision: 0, starts: 0, holder: null, wanted: 0, cleared: 0 },
      created_at: now,
      expires_at: now + expiresMs,
    };
    if (!(await this.#rows.insert(row, perCaller)))
      throw new Failure('OVERLOADED', `A caller may have ${perCaller} workspaces. Reuse or delete one.`, {
        action: 'tell_user',
      });
    return row;
  }

  async #storeFirstFiles(row: WorkspaceRow, files: readonly CallFile[]): Promise<WorkspaceRow> {
    try {
      const stored = await this.#upload(row.id, validateFiles(files));
      return { ...row, size: stored.reduce((sum, { size }) => sum + size, 0) };
    } catch (error) {
      await this.#rows.delete(row.id);
      throw error;
    }
  }

  async #perform(stored: WorkspaceRow, run: RunContext, fetch: ServerFetch): Promise<RunResult> {
    const { call, catalog, input } = run;
    // An invalid timeout must not cost the workspace its process.
    timeoutOf(input, Infinity);
    const named = [
      ...mentionedSkills(catalog, stored, input.code as string),
      ...((input.skills ?? []) as string[]),
    ];
    const row = await this.#addSkills(stored, call.caller, named);
    await this.#installPackages();
    const data = await this.#runInSession(row, availableSkills(catalog, row.id, refsOf(row)), run, fetch);
    const changed = await this.#sessions.save(row.id);
    await this.#renew(row);
    return { data, storedFiles: changed.map((entry) => this.#describeFile(row.id, entry)) };
  }

  async #runInSession(
    row: WorkspaceRow,
    skills: Skill[],
    run: RunContext,
    fetch: ServerFetch,
  ): Promise<RunData> {
    const services: RunServices = { fetch, invokeOrStore: (request) => this.#options.jobs.invoke(request) };
    for (let isRetry = false; ; isRetry = true) {
      const session = await this.#sessions.open(row, skills, run.call);
      try {
        const data = await runCode(run, session, services);
        if (session.failure) throw session.failure;
        session.restarted = false;
        return data;
      } catch (error) {
        await this.#sessions.end(row.id);
        // An idle process can end just before the code is sent to it.
        if (isRetry || run.call.startedAt !== undefined || run.call.cancelled) throw session.failure ?? error;
      }
    }
  }

  /** The request's own context and secrets override those that the workspace was created with. */
  #callIn({ id, call: text }: WorkspaceRow, request: Call): Call {
    if (text === '{}') return request;
    const stored = parseJson(this.#options.encryption.decrypt(id, text), Infinity) as StoredCall;
    const { caller, sessionId, traceparent, onEvent } = request;
    const context = { ...stored.context, ...request.context };
    const secrets = (stored.secrets ?? request.secrets) && { ...stored.secrets, ...request.secrets };
    const call = new Call({ id: request.id, caller, sessionId, traceparent, onEvent, context, secrets });
    request.onCancel((reason) => call.cancel(reason));
    return call;
  }

  async #addSkills(row: WorkspaceRow, caller: Caller, refs: readonly string[]): Promise<WorkspaceRow> {
    if (refs.length === 0) return row;
    const skills = JSON.stringify(this.#mergeSkills(row.id, caller, refsOf(row), refs));
    if (skills !== row.skills) await this.#rows.update(row.id, { skills });
    return { ...row, skills };
  }

  /** A new reference replaces an earlier one to the same skill. Throws if the caller cannot use a new one. */
  #mergeSkills(id: string, caller: Caller, earlier: readonly string[], added: readonly string[]): string[] {
    const view = this.#options.registry.viewFor(caller);
    for (const ref of added) view.resolve(ref, id);
    const refs = [...new Map([...earlier, ...added].map((ref) => [idOf(ref), ref])).values()];
    if (refs.length > WORKSPACE_LIMITS.skills)
      throw new Failure('TOO_LARGE', `A workspace holds at most ${WORKSPACE_LIMITS.skills} skills.`);
    return refs;
  }

  /** A failed installation is tried again for the next run. */
  #installPackages(): Promise<unknown> {
    const config = this.#config();
    let installed = this.#installs.get(config);
    if (!installed) {
      const { dataDir, env, policy } = this.#options;
      const install = async (skill: Skill): Promise<unknown> => {
        const { installDependencies } = await import('../sandbox/dependencies/install.ts');
        return installDependencies(skill, { dataDir, env, confine: true, admit: policy.apply });
      };
      installed = Promise.all(config.packages.map(install));
      this.#installs.set(config, installed);
      installed.catch(() => this.#installs.delete(config));
    }
    return installed;
  }

  /** Files change in the store, so that an upload never has to move the process from another replica. */
  #change<Result>(id: string, caller: Caller, work: () => Promise<Result>): Promise<Result> {
    return this.#sessions.inTurn(id, async () => {
      await this.#use(id, caller);
      await this.#sessions.save(id);
      const result = await work();
      this.#sessions.pullLater(id);
      return result;
    });
  }

  async #upload(id: string, files: readonly CallFile[], type?: Entry['type']): Promise<WorkspaceFile[]> {
    const writer = this.#rows.writer(id);
    const put: Entry[] = [];
    for (const { path, content } of files) {
      const { size, sha256, chunks } = await writer.add(content.length, (at, length) =>
        content.subarray(at, at + length),
      );
      const detected = content.toString('latin1', 0, 2) === '#!' ? 'executable' : 'file';
      put.push({
        path,
        type: type ?? detected,
        size,
        sha256,
        content: chunks.join(' '),
        modified_at: Date.now(),
      });
    }
    await this.#rows.commit(id, { put, writer }, this.#config());
    return put.map((entry) => this.#describeFile(id, entry));
  }

  /** Picks up what background processes have written, unless that would mean waiting for a run. */
  async #prepareToRead(id: string, caller: Caller): Promise<void> {
    const row = await this.#find(id, caller, 'read');
    if (row.owner === caller.owner) await this.#renew(row);
    if (!this.#sessions.isBusy(id)) await this.#sessions.inTurn(id, () => this.#sessions.save(id));
  }

  async #fileAt(id: string, requested: string): Promise<Entry> {
    const path = normalizePath(requested);
    const entry = await this.#rows.entry(id, path);
    if (entry?.type === 'link')
      throw new Failure(
        'PERMISSION_DENIED',
        `${quote(path)} is a symbolic link. Use the path of its target.`,
        {
          action: 'fix_and_retry',
        },
      );
    if (!entry || !isFile(entry)) throw noSuchFile(path);
    return entry;
  }

  #describeFile(id: string, { path, size, sha256, modified_at }: Entry): WorkspaceFile {
    const url = `${this.#options.baseUrl}/v1/workspaces/${id}/files/${path.split('/').map(encodeURIComponent).join('/')}`;
    return { path, size, sha256, url, modified_at: new Date(modified_at).toISOString() };
  }

  async #use(id: string, caller: Caller): Promise<WorkspaceRow> {
    const row = await this.#find(id, caller, 'use');
    await this.#renew(row);
    return row;
  }

  /** Another caller's workspace gets the same error as one that does not exist. */
  async #find(id: string, caller: Caller, access: 'read' | 'use'): Promise<WorkspaceRow> {
    const row = await this.#rows.find(id);
    if (!row || !(access === 'read' ? mayRead(caller, row.owner) : caller.owner === row.owner))
      throw new Failure('NOT_FOUND', `There is no workspace ${quote(id)}.`, { action: 'fix_and_retry' });
    if (row.expires_at > Date.now()) return row;
    const message = `The workspace expired at ${new Date(row.expires_at).toISOString()}, because it was not used. Its files are gone; start a new one.`;
    throw new Failure('NOT_FOUND', message, { action: 'try_another_way' });
  }

  async #renew(row: WorkspaceRow): Promise<void> {
    const { expiresMs } = this.#config();
    const expires_at = Date.now() + expiresMs;
    if (Math.abs(expires_at - row.expires_at) < expiresMs * WORKSPACE_LIMITS.renewalShare) return;
    await this.#rows.update(row.id, { expires_at });
    row.expires_at = expires_at;
  }
}

/** The references are resolved for each run, so a skill that was revoked or taken from the caller disappears. */
function availableSkills(view: CatalogView, id: string, refs: readonly string[]): Skill[] {
  return refs.flatMap((ref) => {
    try {
      return view.resolve(ref, id);
    } catch {
      return [];
    }
  });
}

/** The new skills whose folders the code names. The providers' own tools have no other way to add one. */
function mentionedSkills(view: CatalogView, row: WorkspaceRow, code: string): string[] {
  const ids = new Set(
    Array.from(code.matchAll(/SKILLS_DIR[\]'"`)} +]{0,8}\/([\w-]{1,64})/g), ([, id]) => id!),
  );
  for (const ref of refsOf(row)) ids.delete(idOf(ref));
  return availableSkills(view, row.id, [...ids].slice(0, WORKSPACE_LIMITS.skills)).map(({ id }) => id);
}

function refsOf({ skills }: WorkspaceRow): string[] {
  return JSON.parse(skills) as string[];
}

function infoOf(row: WorkspaceRow): WorkspaceInfo {
  const [created_at, expires_at] = [
    new Date(row.created_at).toISOString(),
    new Date(row.expires_at).toISOString(),
  ];
  const { id, owner: caller, size, holder } = row;
  return { id, caller, skills: refsOf(row), size, active: holder !== null, created_at, expires_at };
}

/** For looking up a file. Code can create names that an upload may not have, such as one with a backslash. */
function normalizePath(path: string): string {
  if (path.includes('\0')) throw noSuchFile(path);
  return posix.normalize(path).replace(/\/$/, '');
}

function noSuchFile(path: string): Failure {
  return new Failure('NOT_FOUND', `The workspace has no file ${quote(path)}.`, { action: 'fix_and_retry' });
}
