import { createCipheriv, createDecipheriv, createHmac, hkdfSync, randomBytes, scryptSync } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { keysIn } from '../auth/keys.ts';
import { namesCredential } from '../auth/redaction.ts';
import type { Secrets } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import type { CallFile } from '../core/outcome.ts';
import type { JobRow } from './tables.ts';

export interface EncryptionOptions {
  env: NodeJS.ProcessEnv;
  dataDir: string;
  databaseUrl?: string;
}

type StoredRequest = Pick<JobRow, 'id' | 'request'>;
type FileSize = { path: string; size: number };

const KEY = 'SKILLHOST_ENCRYPTION_KEY';
const ADMIN_KEY = 'SKILLHOST_ADMIN_KEY';
const PREFIX = 'aes-256-gcm:';
const IV_BYTES = 12;
const TAG_BYTES = 16;

/** Encrypts the stored parts of a job that hold credentials, with a key that is never in the database. */
export class JobEncryption {
  readonly #options: EncryptionOptions;
  readonly #keyFile: string;
  /** By passphrase. A key stays here after a reload has replaced it, so that earlier jobs can still be read. */
  readonly #keys = new Map<string, Buffer>();

  constructor(options: EncryptionOptions) {
    this.#options = options;
    this.#keyFile = join(options.dataDir, 'encryption.key');
  }

  /** Encrypts a serialized call together with its secrets. */
  encryptRequest(id: string, text: string, secrets: Secrets | undefined): string {
    return this.encrypt(id, JSON.stringify({ text, secrets }));
  }

  decryptRequest(id: string, stored: string): { text: string; secrets?: Secrets } {
    if (!isEncrypted(stored)) return { text: stored };
    return JSON.parse(this.decrypt(id, stored)) as { text: string; secrets?: Secrets };
  }

  /** A job's files are encrypted whenever its request is, since they may hold the same credentials. */
  encryptFiles({ id, request }: StoredRequest, files: readonly CallFile[]): readonly CallFile[] {
    if (!isEncrypted(request)) return files;
    return files.map(({ path, content }) => ({
      path,
      content: this.#encryptBytes(`${id}/${path}`, content),
    }));
  }

  /** `files` has the sizes before encryption. */
  async decryptFiles(
    { id, request }: StoredRequest,
    files: FileSize[],
    read: (files: FileSize[]) => Promise<CallFile[]>,
  ): Promise<CallFile[]> {
    if (!isEncrypted(request)) return read(files);
    const stored = await read(files.map(({ path, size }) => ({ path, size: size + IV_BYTES + TAG_BYTES })));
    return stored.map(({ path, content }) => ({
      path,
      content: this.#decryptBytes(`${id}/${path}`, content),
    }));
  }

  /** A result must reach its caller unchanged, so one with a credential is encrypted instead of redacted. */
  encryptResult(id: string, json: string, credentials: readonly string[]): string {
    const quotes = credentials.some((value) => json.includes(JSON.stringify(value).slice(1, -1)));
    return quotes || namesCredential(json) ? this.encrypt(id, json) : json;
  }

  /** The result decrypts only for the same id. */
  encrypt(id: string, text: string): string {
    return PREFIX + this.#encryptBytes(id, Buffer.from(text)).toString('base64');
  }

  /** Returns text that is not encrypted unchanged. Throws `UNAVAILABLE` if no known key fits. */
  decrypt(id: string, stored: string): string {
    if (!isEncrypted(stored)) return stored;
    return this.#decryptBytes(id, Buffer.from(stored.slice(PREFIX.length), 'base64')).toString();
  }

  /**
   * For a hash that rows are looked up by. Returns the form to store, followed by every other form in which it may
   * have been stored: under an earlier key, or without one.
   */
  keyedForms(hash: string): [string, ...string[]] {
    const keyedWith = (passphrase: string): string => {
      const key = hkdfSync('sha256', this.#key(passphrase), '', 'skillhost call hash', 32);
      return createHmac('sha256', Buffer.from(key)).update(hash).digest('hex');
    };
    return [keyedWith(this.#currentPassphrase()), ...this.#knownPassphrases().map(keyedWith), hash];
  }

  #currentPassphrase(): string {
    const { env, databaseUrl } = this.#options;
    // Replicas share the admin key, but not a data folder.
    const variable = (databaseUrl ? [KEY, ADMIN_KEY] : [KEY]).find((name) => env[name]);
    return (variable && keysIn(env, variable)[0]) ?? this.#generatedPassphrase();
  }

  #knownPassphrases(): string[] {
    const { env } = this.#options;
    const configured = [keysIn(env, KEY), this.#readKeyFile() ?? [], keysIn(env, ADMIN_KEY)].flat();
    return [...new Set([...this.#keys.keys(), ...configured])];
  }

  #encryptBytes(id: string, bytes: Buffer): Buffer {
    const iv = randomBytes(IV_BYTES);
    const cipher = createCipheriv('aes-256-gcm', this.#key(this.#currentPassphrase()), iv);
    const encrypted = [cipher.setAAD(Buffer.from(id)).update(bytes), cipher.final()];
    return Buffer.concat([iv, cipher.getAuthTag(), ...encrypted]);
  }

  #decryptBytes(id: string, bytes: Buffer): Buffer {
    for (const passphrase of this.#knownPassphrases()) {
      const decipher = createDecipheriv('aes-256-gcm', this.#key(passphrase), bytes.subarray(0, IV_BYTES));
      decipher.setAAD(Buffer.from(id)).setAuthTag(bytes.subarray(IV_BYTES, IV_BYTES + TAG_BYTES));
      try {
        return Buffer.concat([decipher.update(bytes.subarray(IV_BYTES + TAG_BYTES)), decipher.final()]);
      } catch {
        // It was encrypted with another key.
      }
    }
    throw new Failure(
      'UNAVAILABLE',
      'This call was stored encrypted, and this server does not have the key. Every replica needs the same SKILLHOST_ENCRYPTION_KEY.',
    );
  }

  /** scrypt, because an operator may choose a guessable passphrase. Replicas must agree, so the salt is fixed. */
  #key(passphrase: string): Buffer {
    const key = this.#keys.get(passphrase) ?? scryptSync(passphrase, 'skillhost job encryption', 32);
    this.#keys.set(passphrase, key);
    return key;
  }

  #generatedPassphrase(): string {
    const stored = this.#readKeyFile();
    if (stored) return stored;
    mkdirSync(dirname(this.#keyFile), { recursive: true, mode: 0o700 });
    // Appended, so that two processes that start together both use the first line.
    writeFileSync(this.#keyFile, `${randomBytes(32).toString('base64url')}\n`, {
      flag: 'a',
      mode: 0o600,
      flush: true,
    });
    return this.#readKeyFile()!;
  }

  #readKeyFile(): string | undefined {
    return existsSync(this.#keyFile) ? readFileSync(this.#keyFile, 'utf8').split('\n')[0] : undefined;
  }
}

export function isEncrypted(stored: string | null): boolean {
  return stored?.startsWith(PREFIX) ?? false;
}
