#!/usr/bin/env node
// `toolstamp`, as npm installs it: runs the binary, and ends as that does.

import { spawn } from "node:child_process";
import { delimiter, isAbsolute, join } from "node:path";
import { fs } from "./builtins.js";
import { withFile } from "./files.js";
import { HOW_TO_INSTALL, packagedProgram } from "./program.js";

const PASSED_ON = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** npm puts this script first on `PATH`, where it must not hide a binary installed another way. */
function programOnPath(): string | undefined {
  const folders = (process.env.PATH ?? "").split(delimiter).filter(isAbsolute);
  return folders.map((folder) => join(folder, "toolstamp")).find(isNoScript);
}

function isNoScript(path: string): boolean {
  try {
    const start = Buffer.alloc(2);
    withFile(path, (descriptor) => fs.readSync(descriptor, start));
    return start.toString() !== "#!";
  } catch {
    return false;
  }
}

/** Status 2 is the binary's own for "could not run", and makes a coding agent's hook block. */
function fail(message: string): never {
  console.error(`error: ${message}`);
  process.exit(2);
}

const program =
  packagedProgram() ??
  programOnPath() ??
  fail(`the toolstamp binary is missing; ${HOW_TO_INSTALL}`);
const child = spawn(program, process.argv.slice(2), { stdio: "inherit" });
for (const signal of PASSED_ON) process.on(signal, () => child.kill(signal));
child.on("error", (cause) => fail(`cannot start ${program}: ${cause.message}`));
child.on("exit", (status, signal) => {
  for (const passed of PASSED_ON) process.removeAllListeners(passed);
  if (signal) process.kill(process.pid, signal);
  process.exitCode = status ?? 2;
});
