/** `bytes` is the JSON as it came, given for a frame that took several chunks. */
export type FrameListener = (type: string, number: number, json: string, bytes?: Buffer) => void;

export function encodeFrame(type: string, number: number, json: string): string {
  return `${type} ${number} ${json}\n`;
}

/** Cuts a stream into frames, wherever its chunks end. */
export class FrameReader {
  readonly #onFrame: FrameListener;
  #pending: Buffer[] = [];
  /** The size of the frame that has begun and not ended. */
  pendingBytes = 0;

  constructor(onFrame: FrameListener) {
    this.#onFrame = onFrame;
  }

  push(chunk: Buffer): void {
    // A newline byte is never part of a longer character, so whole lines are whole characters.
    const end = chunk.lastIndexOf(NEWLINE) + 1;
    if (end === 0) {
      this.#pending.push(chunk);
      this.pendingBytes += chunk.length;
      return;
    }
    const bytes = this.pendingBytes === 0 ? chunk : Buffer.concat([...this.#pending, chunk]);
    const spanned = this.pendingBytes > 0;
    const text = bytes.toString('utf8', 0, this.pendingBytes + end);
    this.pendingBytes = chunk.length - end;
    this.#pending = this.pendingBytes === 0 ? [] : [chunk.subarray(end)];
    for (let start = 0; start < text.length;) {
      const line = text.slice(start, text.indexOf('\n', start));
      const afterType = line.indexOf(' ');
      const afterNumber = line.indexOf(' ', afterType + 1);
      const number = Number(line.slice(afterType + 1, afterNumber));
      const whole =
        spanned && start === 0 ? bytes.subarray(afterNumber + 1, bytes.indexOf(NEWLINE)) : undefined;
      this.#onFrame(line.slice(0, afterType), number, line.slice(afterNumber + 1), whole);
      start += line.length + 1;
    }
  }
}

const NEWLINE = 10;
