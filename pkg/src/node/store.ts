// The verifier's store, on this machine's file system.

import { dirname } from "node:path";
import type { Store } from "../generated/verifier.js";
import { crypto, fs, util } from "./builtins.js";
import { mayRun, openChain, place } from "./chains.js";
import { createFolder, hasCode, syncFolder, withFile, writeAtomically } from "./files.js";
import { change, git } from "./state.js";

/** Work that waits for the disk. */
export type DiskTask =
  { put: string; private: boolean } | { claim: string } | { sync: number; folder: string | null };

const IF_PRESENT = { throwIfNoEntry: false } as const;
const fdatasync = util.promisify(fs.fdatasync);

export const store: Store = {
  time: () => Date.now(),
  stat: (path) => fs.statSync(path, IF_PRESENT),
  readLink,
  list(folder) {
    const entries = fs.readdirSync(folder, { withFileTypes: true });
    return JSON.stringify(entries.map((entry) => [entry.name, entry.isSymbolicLink()]));
  },
  read: (path, offset, limit) =>
    withFile(path, (descriptor, size) => {
      const bytes = Buffer.alloc(Math.max(0, Math.min(size - offset, limit)));
      return bytes.subarray(0, fs.readSync(descriptor, bytes, 0, bytes.length, offset));
    }),
  digest: (path) => withFile(path, hash),
  place,
  pid: () => process.pid,
  mayRun,
  openChain,
  append: (file, bytes) => fs.writeFileSync(file, bytes),
  appendTo(path, bytes) {
    if (!fs.existsSync(path)) createFolder(dirname(path));
    fs.appendFileSync(path, bytes);
  },
  truncate: (file, length) => fs.ftruncateSync(file, length),
  close: (file) => fs.closeSync(file),
  remove: (path) => fs.unlinkSync(path),
  change,
  random: (length) => crypto().randomBytes(length),
  git,
};

/** `content` gives the bytes of a file that is to be put. */
export async function perform(task: DiskTask, content: () => Uint8Array): Promise<void> {
  if ("sync" in task) {
    await fdatasync(task.sync);
    if (task.folder) await syncFolder(task.folder);
    return;
  }
  const folder = dirname("put" in task ? task.put : task.claim);
  createFolder(folder);
  if ("put" in task) await writeAtomically(task.put, content(), task.private ? 0o600 : 0o666);
  else fs.writeFileSync(task.claim, "", { flag: "wx" });
  await syncFolder(folder);
}

function readLink(path: string): string | undefined {
  try {
    // Most paths are no link, and an exception costs far more than this call.
    if (!fs.lstatSync(path, IF_PRESENT)?.isSymbolicLink()) return undefined;
  } catch (error) {
    if (hasCode(error, "ENOTDIR")) return undefined;
    throw error;
  }
  const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
  return decoder.decode(fs.readlinkSync(path, "buffer"));
}

function hash(descriptor: number): string {
  const [sha256, piece] = [crypto().createHash("sha256"), Buffer.alloc(1 << 16)];
  for (;;) {
    const length = fs.readSync(descriptor, piece);
    if (length === 0) return `sha256:${sha256.digest("hex")}`;
    sha256.update(piece.subarray(0, length));
  }
}
