// Gives a gate a chain that no other writer has, and an old one where it can.
//
// Node has no file locks. Instead each chain has one marker in `.writers/`, named `CHAIN@free` or
// `CHAIN@PLACE@PID@NONCE`. A gate takes a chain by renaming its marker, which only one can do. A
// chain that has no marker is never written to again.

import { join } from "node:path";
import { crypto, fs } from "./builtins.js";
import { createFolder, hasCode } from "./files.js";

const FREE = "free";
const { O_WRONLY, O_APPEND } = fs.constants;

interface Held {
  marker: string;
  free: string;
  /** Its size when it was taken. */
  size: number;
}

/** By descriptor. */
const held = new Map<number, Held>();
let ownPlace: string | undefined;

export function takeChain(folder: string): { file: number; path: string } {
  const markers = join(folder, ".writers");
  createFolder(markers);
  const owner = `${place()}@${process.pid}@${crypto().randomBytes(8).toString("hex")}`;
  const hold = (chain: string, flags: string | number) => {
    const [path, marker] = [join(folder, `${chain}.jsonl`), join(markers, `${chain}@${owner}`)];
    const file = fs.openSync(path, flags);
    held.set(file, {
      marker,
      free: join(markers, `${chain}@${FREE}`),
      size: fs.fstatSync(file).size,
    });
    return { file, path };
  };
  for (const name of fs.readdirSync(markers).sort()) {
    const [chain = "", ...holder] = name.split("@");
    if (!isVacant(holder)) continue;
    const marker = join(markers, `${chain}@${owner}`);
    try {
      fs.renameSync(join(markers, name), marker);
      return hold(chain, O_WRONLY | O_APPEND);
    } catch {
      // Another gate came first, or the chain is gone or another user's.
      fs.rmSync(marker, { force: true });
    }
  }
  const started = new Date().toISOString().replaceAll(/[-:]|\..*/g, "");
  const chain = `node-${started}-${crypto().randomBytes(4).toString("hex")}`;
  fs.writeFileSync(join(markers, `${chain}@${owner}`), "");
  return hold(chain, "ax");
}

/** A chain that could not be extended, such as a torn one, is not offered again. */
export function closeChain(file: number): void {
  const own = held.get(file);
  held.delete(file);
  const { size } = fs.fstatSync(file);
  fs.closeSync(file);
  try {
    if (own && size > own.size) fs.renameSync(own.marker, own.free);
    else if (own) fs.unlinkSync(own.marker);
  } catch {
    // The log was moved or archived. At worst, the next gate starts a new chain.
  }
}

function isVacant([where, pid]: string[]): boolean {
  if (where !== place()) return where === FREE;
  try {
    process.kill(Number(pid), 0);
    return false;
  } catch (error) {
    return hasCode(error, "ESRCH");
  }
}

/** Names where a process id means one process: this boot of this machine, and this container. */
function place(): string {
  ownPlace ??= crypto().createHash("sha256").update(describePlace()).digest("hex").slice(0, 16);
  return ownPlace;
}

function describePlace(): string {
  try {
    if (process.platform !== "linux") return process.getBuiltinModule("node:os").hostname();
    const boot = fs.readFileSync("/proc/sys/kernel/random/boot_id", "utf8");
    return boot + fs.readlinkSync("/proc/self/ns/pid");
  } catch {
    // Then no other process can tell that this one has ended.
    return crypto().randomUUID();
  }
}
