// Safe reads and all-or-nothing writes.

import { dirname, join } from "node:path";
import { messageOf } from "../json.js";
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

/** Replaces or creates a file so that a crash leaves it either old or new. */
export async function writeAtomically(
  path: string,
  content: Uint8Array,
  mode: number,
): Promise<void> {
  const temporary = join(dirname(path), `.tmp${crypto().randomUUID()}`);
  try {
    await fs.promises.writeFile(temporary, content, { mode, flag: "wx", flush: true });
    fs.renameSync(temporary, path);
  } finally {
    fs.rmSync(temporary, { force: true });
  }
}

/** A file in the folder's place must not pass for the file that a claim finds taken. */
export function createFolder(folder: string): void {
  try {
    fs.mkdirSync(folder, { recursive: true });
  } catch (cause) {
    throw new Error(messageOf(cause), { cause });
  }
}

/** Makes a new name in a folder outlast a power cut. Windows has no such call. */
export async function syncFolder(folder: string): Promise<void> {
  if (process.platform === "win32") return;
  const opened = await fs.promises.open(folder, "r");
  await opened.sync().finally(() => opened.close());
}
