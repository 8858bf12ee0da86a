/** The id in `id` or `id@RANGE`. */
export function idOf(ref: string): string {
  return ref.split('@', 1)[0] as string;
}

/** What follows the id, as it was written: a version or a range. */
export function rangeOf(ref: string): string | undefined {
  const at = ref.indexOf('@');
  return at === -1 ? undefined : ref.slice(at + 1);
}
