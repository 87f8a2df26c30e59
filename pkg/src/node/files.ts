// Bounded reads, all-or-nothing writes, and a cheap way to tell that files are unchanged.

import type { Stats } from "node:fs";
import { dirname, join } from "node:path";
import { maxBytes } from "../generated/verifier.js";
import { crypto, fs } from "./builtins.js";

export function hasCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof Object && "code" in error && codes.includes(String(error.code));
}

/** Lends the descriptor of a regular file. A pipe is refused, since reading could wait for ever. */
export function withFile<T>(path: string, use: (descriptor: number, size: number) => T): T {
  const descriptor = fs.openSync(path, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
  try {
    const stats = fs.fstatSync(descriptor);
    if (!stats.isFile()) throw new Error(`${path} is not a regular file`);
    return use(descriptor, stats.size);
  } finally {
    fs.closeSync(descriptor);
  }
}

/** A file up to one byte past the verifier's limit, so that the verifier refuses it. */
export function read(path: string): Buffer {
  return withFile(path, (descriptor, size) => {
    const bytes = Buffer.alloc(Math.min(size, maxBytes() + 1));
    return bytes.subarray(0, fs.readSync(descriptor, bytes));
  });
}

/** A folder's entries, sorted. A missing folder has none. */
export function list(folder: string): string[] {
  try {
    return fs.readdirSync(folder).sort();
  } catch (error) {
    if (hasCode(error, "ENOENT")) return [];
    throw error;
  }
}

/** Replaces or creates a file so that a crash leaves it either old or new. */
export function writeAtomically(path: string, content: string | Uint8Array, mode: number): void {
  const temporary = join(dirname(path), `.tmp${crypto().randomUUID()}`);
  try {
    fs.writeFileSync(temporary, content, { mode, flag: "wx", flush: true });
    fs.renameSync(temporary, path);
  } finally {
    fs.rmSync(temporary, { force: true });
  }
}

/** Makes a new name in a folder outlast a power cut. Windows has no such call. */
export function syncFolder(folder: string): void {
  if (process.platform === "win32") return;
  const descriptor = fs.openSync(folder, "r");
  try {
    fs.fsyncSync(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
}

const IF_PRESENT = { throwIfNoEntry: false } as const;

/**
 * What some paths were like just before they were read. It goes by the change time, which unlike
 * the modification time cannot be set by a program.
 */
export class Stamps {
  #seen: [path: string, stats: Stats | undefined][] = [];
  #settled = true;

  /** Call it before reading the path. */
  take(path: string): Stats | undefined {
    const settledBefore = this.#settled;
    this.#settled = false;
    const stats = fs.statSync(path, IF_PRESENT);
    this.#seen.push([path, stats]);
    this.#settled = settledBefore && (!stats || isSettled(stats));
    return stats;
  }

  /** For when what was read cannot be relied on to stay so. */
  spoil(): void {
    this.#settled = false;
  }

  /** Whether the paths are certainly as they were. */
  hold(): boolean {
    try {
      return this.#settled && this.#seen.every(isUnchanged);
    } catch {
      return false;
    }
  }
}

function isUnchanged([path, then]: [string, Stats | undefined]): boolean {
  const now = fs.statSync(path, IF_PRESENT);
  return now?.ctimeMs === then?.ctimeMs && now?.ino === then?.ino && now?.size === then?.size;
}

/** A file that changed within one tick of its file system's clock could change again unseen. */
function isSettled({ ctimeMs }: Stats): boolean {
  const tickMs = ctimeMs % 10 === 0 ? 3000 : 50;
  return Date.now() - ctimeMs > tickMs;
}
