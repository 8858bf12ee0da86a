interface Closable {
  close(): unknown;
}

/** Tracks open resources, and closes them in reverse order. */
export class Resources {
  readonly #opened: Closable[] = [];
  #closing: Promise<void> | undefined;

  /** If `open` throws, the resources that it opened are closed, so that the process can exit. */
  static async open<Opened>(open: (resources: Resources) => Promise<Opened>): Promise<Opened> {
    const resources = new Resources();
    try {
      return await open(resources);
    } catch (error) {
      await resources.close();
      throw error;
    }
  }

  add<Resource extends Closable>(resource: Resource): Resource {
    this.#opened.push(resource);
    return resource;
  }

  /** For resources that open concurrently: if one fails, the others are still closed. */
  async addAll<const Opening extends Promise<Closable>[]>(
    opening: Opening,
  ): Promise<{ -readonly [At in keyof Opening]: Awaited<Opening[At]> }> {
    for (const settled of await Promise.allSettled(opening))
      if (settled.status === 'fulfilled') this.add(settled.value);
    return Promise.all(opening);
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#closeEach());
  }

  async #closeEach(): Promise<void> {
    for (const resource of this.#opened.toReversed()) await resource.close();
  }
}
