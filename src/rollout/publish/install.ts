import pLimit from 'p-limit';
import type { Registry } from '../../registry/registry.ts';
import type { Skill } from '../../skill/definition.ts';
import type { Telemetry } from '../../telemetry/telemetry.ts';

/**
 * Installs the dependencies of each published version as it appears, in the background: another replica may
 * have accepted it, or this data folder may be new. Returns the way to stop.
 */
export function installPublished(
  registry: Registry,
  install: (skill: Skill) => Promise<unknown>,
  log: Telemetry['log'],
): () => void {
  const seen = new WeakSet<Skill>();
  const inTurn = pLimit(1);
  const catchUp = (): void => {
    const { versions, stored } = registry.catalog.state;
    for (const record of versions) {
      const skill = record.origin === 'published' && record.status !== 'revoked' ? stored(record) : undefined;
      if (!skill || seen.has(skill)) continue;
      seen.add(skill);
      inTurn(install, skill).catch((err: unknown) => {
        log.error(
          { err, skill: skill.id, version: skill.version },
          'the dependencies could not be installed',
        );
      });
    }
  };
  catchUp();
  const stopListening = registry.onChange(catchUp);
  return () => {
    stopListening();
    inTurn.clearQueue();
  };
}
