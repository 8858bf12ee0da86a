/** Passes on whole lines. Since Node 24, `readline` also splits at U+2028, which may occur inside a JSON string. */
export function byLines(onLines: (lines: Buffer) => void): (chunk: Buffer) => void {
  let pending: Buffer[] = [];
  return (chunk) => {
    const end = chunk.lastIndexOf('\n') + 1;
    if (end === 0) return void pending.push(chunk);
    onLines(Buffer.concat([...pending, chunk.subarray(0, end)]));
    pending = [chunk.subarray(end)];
  };
}
