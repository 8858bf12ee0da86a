import pLimit from 'p-limit';
import type { Policy } from '../auth/policy.ts';
import { updateFileVariables, withFileVariables } from '../auth/variables.ts';
import type { SkillFolders } from '../catalog/folders.ts';
import type { Registry } from '../catalog/registry.ts';
import { Failure, messageOf } from '../core/errors.ts';
import type { Telemetry } from '../core/telemetry.ts';
import type { Store } from '../db/store.ts';
import type { Actor, AuditLog } from '../history/audit.ts';
import type { Reload } from '../http/routes/reload.ts';
import type { Releases } from '../releases/releases.ts';
import { credentialNames } from '../sandbox/secrets.ts';

interface ReloadOptions {
  env: NodeJS.ProcessEnv;
  policy: Policy;
  folders: SkillFolders;
  registry: Registry;
  releases: Releases;
  store: Store;
  replica: { id: string };
  audit: AuditLog;
  telemetry: Telemetry;
}

const RELOAD_REQUESTED = 'reload';

/**
 * Reloads the policy file and the variables that come from files. If any file is bad, nothing changes.
 * `onVariables` runs as soon as `env` has the new values.
 */
export function createReloader(
  options: ReloadOptions,
  onVariables: () => void,
): { reload: Reload; close(): void } {
  const { env, policy, folders, registry, releases, store, replica, audit, telemetry } = options;
  const mutex = pLimit(1);

  /** Returns the names of the variables that changed. */
  async function applyFiles(actor: Actor): Promise<string[]> {
    try {
      const used = registry.catalog.all.flatMap((skill) => credentialNames(skill).env);
      // A file that no skill has been able to use yet must not block a change to the policy.
      const next = withFileVariables(
        env,
        used.filter((name) => env[name] !== undefined),
      );
      policy.reload();
      const changed = updateFileVariables(env, next);
      onVariables();
      return changed;
    } catch (error) {
      const reason = messageOf(error);
      telemetry.log.error({ reason }, 'reload refused; the previous policy and secrets stay in force');
      await audit.recordOrLog({
        action: 'reload.refused',
        subject: replica.id,
        ...actor,
        detail: { reason },
      });
      throw new Failure('INVALID_PARAMS', `Nothing was reloaded. ${reason}`);
    }
  }

  const reloadHere = (actor: Actor): ReturnType<Reload> =>
    mutex(async () => {
      const changed = await applyFiles(actor);
      // Every skill is admitted again. Those whose grants or variables changed get new workers for their next call.
      await Promise.all([folders.readmit(), releases.writer.readmit()]);
      const errors = registry.problems.filter(({ severity }) => severity === 'error').length;
      const detail = { changed_variables: changed, load_errors: errors };
      await audit.recordOrLog({ action: 'reload', subject: replica.id, ...actor, detail });
      return detail;
    });

  const close = store.signals.on(RELOAD_REQUESTED, (sender) => {
    if (sender !== replica.id)
      reloadHere({ who: 'system', from: `replica ${sender}` }).catch(() => undefined);
  });
  return {
    async reload(actor, { allReplicas }) {
      const result = await reloadHere(actor);
      if (allReplicas) store.signals.send(RELOAD_REQUESTED, replica.id);
      return result;
    },
    close,
  };
}
