import { messageOf } from '../../core/errors.ts';

export interface Check {
  name: string;
  /** `missing`: some skills or guarantees are lost. `failed`: the service would not start. */
  status: 'ok' | 'missing' | 'failed';
  detail: string;
}

/** What `look` says; or, if it throws, the reason, with the status `otherwise`. */
export async function check(
  name: string,
  otherwise: Check['status'],
  look: () => string | Promise<string>,
): Promise<Check> {
  try {
    return { name, status: 'ok', detail: await look() };
  } catch (error) {
    return { name, status: otherwise, detail: messageOf(error) };
  }
}
