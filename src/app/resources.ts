interface Closable {
  close(): unknown;
}

/** What has been opened so far, to be closed in reverse order. */
export class Resources {
  readonly #opened: Closable[] = [];
  #closing: Promise<void> | undefined;

  /** If `open` fails half way, what it had opened is closed, so that the process can end. */
  static async open<Opened>(open: (closers: Resources) => Promise<Opened>): Promise<Opened> {
    const closers = new Resources();
    try {
      return await open(closers);
    } catch (error) {
      await closers.close();
      throw error;
    }
  }

  add<Part extends Closable>(part: Part): Part {
    this.#opened.push(part);
    return part;
  }

  /** For parts that open side by side: one that fails does not leave the others open. */
  async addAll<const Parts extends Promise<Closable>[]>(
    opening: Parts,
  ): Promise<{ -readonly [At in keyof Parts]: Awaited<Parts[At]> }> {
    for (const settled of await Promise.allSettled(opening))
      if (settled.status === 'fulfilled') this.add(settled.value);
    return Promise.all(opening);
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#closeEach());
  }

  async #closeEach(): Promise<void> {
    for (const part of this.#opened.toReversed()) await part.close();
  }
}
