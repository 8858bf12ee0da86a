import { tmpdir } from 'node:os';
import { ABI } from '../../sandbox/confine/abi.ts';
import { createLauncher } from '../../sandbox/confine/launcher.ts';
import { CannotConfine } from '../../sandbox/confine/refusal.ts';
import type { Check } from './check.ts';

/** What a real confined launch shows that this kernel enforces. */
export async function examineConfinement(sandbox: 'on' | 'off'): Promise<{ abi?: number; checks: Check[] }> {
  const unconfined = 'skills run with all the rights of your user';
  const lacking = (status: Check['status'], detail: string) => ({
    checks: [{ name: 'sandbox', status, detail }],
  });
  if (sandbox === 'off') return lacking('missing', `off: ${unconfined}`);
  try {
    const launcher = await createLauncher({ confine: true, runDir: tmpdir() });
    await launcher.close();
    return { abi: launcher.landlockAbi, checks: enforcedBy(launcher.landlockAbi ?? 0) };
  } catch (error) {
    if (!(error instanceof CannotConfine)) throw error;
    return lacking('failed', `${error.reason}. With "skillhost serve --sandbox off", ${unconfined}`);
  }
}

function enforcedBy(abi: number): Check[] {
  const by = (needed: number): string => (abi >= needed ? 'Landlock' : 'seccomp');
  const enforced = {
    sandbox: `on: Landlock ABI ${abi} and seccomp, proved by a trial launch`,
    files: `only its own and its grants (Landlock; truncation by ${by(ABI.truncate)})`,
    sockets: 'none without network: true, and never Unix sockets (seccomp)',
    signals: `only to its own processes (${by(ABI.scopes)})`,
    processes: 'one group for each worker, killed with it; no capabilities (seccomp)',
    limits: 'memory, processes and disk are polled, with kernel limits behind them',
  };
  const checks = Object.entries(enforced).map(([name, detail]): Check => ({ name, status: 'ok', detail }));
  if (abi >= ABI.refer) return checks;
  const detail = 'before Linux 5.19, a skill cannot rename a file into another folder';
  return [...checks, { name: 'renaming', status: 'missing', detail }];
}
