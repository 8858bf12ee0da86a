/** Reads an OpenAPI document and the files that it refers to. */
import { createReadStream } from 'node:fs';
import { dirname } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { messageOf } from '../../core/errors.ts';
import { isWithin, realPath } from '../../core/files.ts';
import { isJsonObject, type Json, type JsonObject } from '../../core/json.ts';
import { megabytes } from '../../core/units.ts';
import { objectOf, resolveRef } from '../../schema/keywords.ts';
import { quote } from '../../schema/values.ts';
import { decodeText, TextError } from '../../skill/document.ts';
import { OPENAPI_LIMITS } from './limits.ts';
import { collectionsIn, parseFile } from './parse.ts';

/** The reason why one operation cannot be imported. */
export class Unsupported extends Error {}

/** References are followed on demand, so a broken or circular one affects only the operations that use it. */
export class ApiDocument {
  root: JsonObject = {};
  version: '2.0' | '3.0' | '3.1' = '3.0';
  /** The contents of each file, or why it was not read, by URL. */
  readonly #files = new Map<string, JsonObject | string>();
  /** The URL of the file that contains each object with a `$ref`. */
  readonly #homes = new Map<JsonObject, string>();
  #bytes = 0;

  private constructor(readonly url: URL) {}

  static async read(location: string): Promise<ApiDocument> {
    const url = /^https?:\/\//i.test(location) ? new URL(location) : pathToFileURL(location);
    url.hash = '';
    const document = new ApiDocument(url);
    await document.#readAll();
    const { swagger, openapi } = document.root;
    const version = textIn(openapi ?? swagger);
    if (!/^[23](?:\.|$)/.test(version))
      throw new Error('This is not an OpenAPI document: it has neither openapi: 3.x nor swagger: "2.0".');
    document.version = version.startsWith('2') ? '2.0' : /^3(?:\.0|$)/.test(version) ? '3.0' : '3.1';
    return document;
  }

  /** Follows `$ref`s until it reaches an object without one. Throws `Unsupported`. */
  resolve(value: Json | undefined): JsonObject {
    const seen = new Set<JsonObject>();
    let node = objectOf(value);
    while (typeof node.$ref === 'string') {
      if (seen.has(node)) throw new Unsupported(`$ref ${quote(node.$ref)} refers only to itself.`);
      seen.add(node);
      node = this.target(node);
    }
    return node;
  }

  /** Follows one `$ref`. Throws `Unsupported`. */
  target(node: JsonObject): JsonObject {
    const ref = textIn(node.$ref);
    const file = this.#files.get(fileOf(ref, this.#homes.get(node)!));
    if (typeof file === 'string') throw new Unsupported(`$ref ${quote(ref)} cannot be read: ${file}`);
    const found = file && resolveRef(file, ref.includes('#') ? ref.slice(ref.indexOf('#')) : '#');
    if (found === undefined) throw new Unsupported(`$ref ${quote(ref)} refers to nothing.`);
    return objectOf(found);
  }

  async #readAll(): Promise<void> {
    const pending = new Set([this.url.href]);
    for (const href of pending) {
      try {
        const file = await this.#parse(href);
        this.#files.set(href, file);
        for (const node of collectionsIn(file)) {
          if (!isJsonObject(node) || typeof node.$ref !== 'string') continue;
          this.#homes.set(node, href);
          pending.add(fileOf(node.$ref, href));
        }
      } catch (thrown) {
        const line = thrown instanceof TextError ? `line ${thrown.line}: ` : '';
        const cause = thrown instanceof TypeError && thrown.cause ? thrown.cause : thrown;
        if (href === this.url.href) throw new Error(`The document cannot be read: ${line}${messageOf(cause)}`, { cause: thrown });
        this.#files.set(href, line + messageOf(cause));
      }
    }
    this.root = this.#files.get(this.url.href) as JsonObject;
  }

  async #parse(href: string): Promise<JsonObject> {
    const text = await this.#readText(new URL(href));
    if (/^\s*<(?:!doctype|html)/i.test(text))
      throw new Error('it is a web page. Give the JSON or YAML file that it shows, often /openapi.json');
    const parsed = parseFile(text);
    if (!isJsonObject(parsed)) throw new Error('it is empty, or is not a JSON or YAML object');
    return parsed;
  }

  /** Someone else wrote the document, so it may not choose other hosts, or files outside its own folder. */
  async #readText(url: URL): Promise<string> {
    if (this.#files.size >= OPENAPI_LIMITS.files) throw new Error(`there are over ${OPENAPI_LIMITS.files} files`);
    const isRoot = url.href === this.url.href;
    let stream: AsyncIterable<Uint8Array>;
    if (this.url.protocol === 'file:') {
      const folder = realPath(dirname(fileURLToPath(this.url)));
      if (!isRoot && (url.protocol !== 'file:' || !isWithin(realPath(fileURLToPath(url)), folder)))
        throw new Error("it is outside the document's folder");
      stream = createReadStream(url);
    } else {
      if (url.origin !== this.url.origin) throw new Error("it is not on the document's host");
      const signal = AbortSignal.timeout(OPENAPI_LIMITS.downloadMs);
      const response = await fetch(url, { signal, redirect: isRoot ? 'follow' : 'error' });
      if (!response.ok || !response.body) throw new Error(`the server answered ${response.status}`);
      stream = response.body;
    }
    const chunks: Uint8Array[] = [];
    for await (const chunk of stream) {
      if ((this.#bytes += chunk.length) > OPENAPI_LIMITS.bytes)
        throw new Error(`it is larger than ${megabytes(OPENAPI_LIMITS.bytes)}`);
      chunks.push(chunk);
    }
    return decodeText(Buffer.concat(chunks), Infinity);
  }
}

/** A string or a number as text, and anything else as ''. */
export function textIn(value: Json | undefined): string {
  return typeof value === 'string' || typeof value === 'number' ? String(value) : '';
}

function fileOf(ref: string, home: string): string {
  return ref.startsWith('#') ? home : (URL.parse(ref.split('#')[0]!, home)?.href ?? ref);
}
