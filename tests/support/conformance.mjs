// Runs the official MCP conformance suite.

import { execFile, execFileSync } from "node:child_process";
import { join } from "node:path";
import { REPOSITORY } from "./needs.mjs";

const SUITE = join(REPOSITORY, "node_modules/@modelcontextprotocol/conformance/dist/index.js");

/** The suite's exit status, and all that it printed. */
export function conformance(...args) {
  return new Promise((resolve) => {
    execFile(process.execPath, [SUITE, ...args], { maxBuffer: 1 << 26 }, (error, stdout, stderr) =>
      resolve({ status: error ? (error.code ?? 1) : 0, output: stdout + stderr }),
    );
  });
}

/** Every scenario for a `client` or a `server`, with the revisions that it applies to. */
export function scenarios(role) {
  const listed = execFileSync(process.execPath, [SUITE, "list", `--${role}`], { encoding: "utf8" });
  const lines = [...listed.matchAll(/^ +- (\S+) \[(.*)\]$/gm)];
  return lines.map(([, name, versions]) => ({ name, versions: versions.split(",") }));
}
