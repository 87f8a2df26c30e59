// What the verifier needs to lock a chain without file locks, which Node lacks.

import { crypto, fs } from "./builtins.js";
import { hasCode } from "./files.js";

let ownPlace: string | undefined;

export function openChain(path: string, isNew: boolean): number {
  return fs.openSync(path, isNew ? "ax" : fs.constants.O_WRONLY | fs.constants.O_APPEND);
}

export function mayRun(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return !hasCode(error, "ESRCH");
  }
}

/** Names where a process id means one process: this boot of this machine, and this container. */
export function place(): string {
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
