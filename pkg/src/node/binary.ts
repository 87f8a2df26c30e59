// Runs a call through the native binary, which decides and records it by itself.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { parseExact } from "../exact.js";
import type { JsonValue, Outcome } from "../generated/types.js";
import { type Arguments, withCause } from "../json.js";
import { DeniedError, type GateDecision } from "./denial.js";
import { hasCode } from "./files.js";
import type { Layout } from "./project.js";

/** An allowed call that has ended, well or not. */
export interface CallResult extends GateDecision {
  outcome: Outcome;
  /** What the tool printed; for an MCP tool, its text content. */
  stdout: string;
  stderr: string;
  /** An MCP tool's whole result. */
  result?: JsonValue;
  /** Why the tool did not succeed, where it does not say so itself. */
  error?: string;
}

export interface BinaryCall extends Layout {
  binary: string;
  agent: string;
  tool: string;
  args: Arguments;
  approval: Uint8Array | undefined;
  signal: AbortSignal | undefined;
}

export async function callBinary(call: BinaryCall): Promise<CallResult> {
  if (!call.approval) return run(call, []);
  const folder = await mkdtemp(join(tmpdir(), "toolstamp-"));
  try {
    await writeFile(join(folder, "approval.json"), call.approval);
    return await run(call, ["--approval", join(folder, "approval.json")]);
  } finally {
    await rm(folder, { recursive: true });
  }
}

async function run(call: BinaryCall, options: string[]): Promise<CallResult> {
  const { binary, signal } = call;
  signal?.throwIfAborted();
  if (call.trust) options.push("--trust", call.trust);
  if (call.requireSignedPolicy) options.push("--require-signed-policy");
  const stated = ["--json", "--args=-", `--agent=${call.agent}`, "--", call.tool];
  // No argument can hold a NUL, and a name with its stand-in is just as unknown.
  const words = ["call", "-C", call.root, ...options, ...stated].map((word) =>
    word.replaceAll("\0", "\ufffd"),
  );
  const child = spawn(binary, words);
  // On SIGTERM the binary ends the tool and records the outcome, so this waits for it.
  const stop = () => child.kill();
  signal?.addEventListener("abort", stop);
  child.stdin.on("error", () => {}).end(call.args.bytes);
  const [stdout, stderr] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, "close"),
  ])
    .catch((cause: unknown) => {
      if (!hasCode(cause, "ENOENT")) throw cause;
      const advice =
        "build it with `cargo install --locked --path signer-native` in Toolstamp's source, and put it on PATH or name it in TOOLSTAMP_BIN";
      throw new Error(`gate.call needs the binary "${binary}"; ${advice}`, { cause });
    })
    .finally(() => signal?.removeEventListener("abort", stop));
  signal?.throwIfAborted();
  if (!stdout) throw new Error(`toolstamp could not run the call: ${stderr.trim()}`);
  warnOnce(stderr);
  const result: CallResult = withCause(parseExact<CallResult>(stdout), call.args);
  if (result.decision !== "allow") throw new DeniedError(result);
  return result;
}

const warned = new Set<string>();

/** Passes on the binary's warnings, such as that this system cannot confine a tool. */
function warnOnce(stderr: string): void {
  for (const [, warning = ""] of stderr.matchAll(/^warning: (.*)/gm)) {
    if (!warned.has(warning)) process.emitWarning(warning, "Toolstamp");
    warned.add(warning);
  }
}
