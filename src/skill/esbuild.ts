import type { TransformFailure, TransformOptions } from 'esbuild';

export interface CodeError {
  line?: number;
  message: string;
}

const IDLE_MS = 600_000;
let idleTimer: NodeJS.Timeout | undefined;

/** Returns the compiled code, or the syntax error. esbuild receives only this text, so a skill cannot make it read files. */
export async function transformCode(source: string, options: TransformOptions): Promise<string | CodeError> {
  const { transform, stop } = await import('esbuild');
  // Stop esbuild's child process when idle. Otherwise it runs until the service exits.
  clearTimeout(idleTimer);
  idleTimer = setTimeout(() => void stop(), IDLE_MS).unref();
  try {
    return (await transform(source, options)).code;
  } catch (thrown) {
    const first = (thrown as Partial<TransformFailure>).errors?.[0];
    if (!first) throw thrown;
    return { line: first.location?.line, message: first.text };
  }
}
