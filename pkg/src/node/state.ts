// The steps by which the verifier makes or moves a project's state.

import { dirname, join } from "node:path";
import { crypto, fs } from "./builtins.js";
import { createFolder } from "./files.js";

type FileChange =
  | { kind: "createFolder"; path: string }
  | { kind: "removeFolder"; path: string }
  | { kind: "createSecret" | "link"; path: string; text: string }
  | { kind: "rename" | "copy"; from: string; path: string };

export function change(text: string): void {
  const step: FileChange = JSON.parse(text);
  const folder = dirname(step.path);
  createFolder(folder);
  switch (step.kind) {
    case "createFolder":
      createFolder(step.path);
      break;
    case "removeFolder":
      fs.rmdirSync(step.path);
      break;
    case "createSecret":
      fs.writeFileSync(step.path, step.text, { mode: 0o400, flag: "wx", flush: true });
      break;
    case "link":
      fs.symlinkSync(step.text, step.path, "dir");
      break;
    case "rename":
      fs.renameSync(step.from, step.path);
      break;
    case "copy":
      copy(step.from, step.path);
  }
  sync(folder);
}

export function git(list: string): Uint8Array {
  const kept = Object.entries(process.env).filter(([name]) => !name.startsWith("GIT_"));
  return process.getBuiltinModule("node:child_process").execFileSync("git", JSON.parse(list), {
    env: Object.fromEntries(kept),
    stdio: ["ignore", "pipe", "ignore"],
    maxBuffer: Number.POSITIVE_INFINITY,
  });
}

function copy(from: string, path: string): void {
  const temporary = join(dirname(path), `.tmp${crypto().randomUUID()}`);
  try {
    const { atime, mtime } = fs.statSync(from);
    fs.copyFileSync(from, temporary);
    fs.utimesSync(temporary, atime, mtime);
    sync(temporary);
    fs.renameSync(temporary, path);
  } finally {
    fs.rmSync(temporary, { force: true });
  }
}

/** Windows syncs neither a folder nor a file that is open for reading. */
function sync(path: string): void {
  if (process.platform === "win32") return;
  const descriptor = fs.openSync(path, "r");
  try {
    fs.fsyncSync(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
}
