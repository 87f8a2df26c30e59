// Verifies and replays an audit log, given as files.

import { nameBeside, unpack, unpackedName } from "./archive.js";
import type { CallSummary, Decision, Explanation, Report } from "./generated/types.js";
import type { JsonSource } from "./json.js";
import type { PublicKey } from "./keys.js";
import { kindOf, Log, type LogPart, startOf } from "./log.js";
import { loadAudit } from "./wasm-audit.js";

/** A `File`, or a `Blob` with a name. Only the last part of the name counts. */
export type LogFile = Blob & { readonly name: string };

/** A past call that another policy would decide differently, or might. */
export interface PolicyChange {
  /** Its place in `calls`. */
  index: number;
  /** The new decision; null if it would take the arguments to tell. */
  to: Decision | null;
}

export interface AuditLog {
  /** Every call of every chain, oldest first. */
  readonly calls: readonly CallSummary[];
  /** The result for an auditor who trusts these keys. Keys inside the log never count as such. */
  report(keys?: { trust?: readonly PublicKey[]; approvers?: readonly PublicKey[] }): Report;
  /** All that the log can tell about the call at this place in `calls`. */
  explain(index: number): Explanation | null;
  /** Throws if the policy is invalid. */
  tryPolicy(policy: JsonSource): PolicyChange[];
  /** Frees the log's memory at once. */
  close(): void;
}

/**
 * Reads the files of an audit folder, or one evidence file, and any seals. Other files are passed
 * over. `onProgress` is given the fraction that has been read.
 */
export async function openAuditLog(
  files: Iterable<LogFile>,
  options: { onProgress?: (fraction: number) => void } = {},
): Promise<AuditLog> {
  await loadAudit();
  const { parts, seals, offered } = await sorted(files);
  const log = await Log.read(parts, options.onProgress);
  return {
    calls: log.calls,
    report: ({ trust = [], approvers = [] } = {}) =>
      log.report({ trust, approvers, offered, seals }),
    explain: (index) => log.explain(index),
    tryPolicy: (policy) => log.tryPolicy(policy),
    close: () => log.close(),
  };
}

/** Each file under the last part of its name, with archives opened. */
async function unpacked(files: LogFile[]): Promise<[string, Blob][]> {
  const [opened, plain]: [[string, Blob][], [string, Blob][]] = [[], []];
  for (const file of files) {
    const name = file.name.replace(/^.*[\\/]/, "");
    const inner = unpackedName(name);
    if (inner) opened.push([inner, await unpack(file)]);
    else plain.push([name, file]);
  }
  const archives = new Map(opened);
  for (const [name, file] of plain) {
    const archive = archives.get(name);
    const own = archive ? nameBeside(name, file.size, archive.size) : name;
    if (own) opened.push([own, file]);
  }
  return opened;
}

async function sorted(files: Iterable<LogFile>) {
  const [parts, doubtful]: [LogPart[], LogPart[]] = [[], []];
  const [seals, offered]: [Uint8Array[], string[]] = [[], []];
  for (const [name, file] of await unpacked([...files])) {
    const start = await startOf(file);
    const found = kindOf(name, start);
    if (found.kind === "seal") seals.push(start);
    else if (found.kind === "key") offered.push(found.pem);
    else if (found.kind === "no_chain") doubtful.push({ name, kind: "chain", file });
    else if (found.kind === "stored" || found.kind === "chain" || found.kind === "evidence") {
      parts.push({ name, kind: found.kind, file });
    }
  }
  const hasEvidence = parts.some(({ kind }) => kind === "evidence");
  if (!hasEvidence && parts.length + seals.length > 0) parts.push(...doubtful);
  const streamed = parts.filter(({ kind }) => kind !== "stored");
  const names = new Set(streamed.map(({ name }) => name));
  if (streamed.length + seals.length === 0) {
    throw new Error(
      "these files hold no audit log; give the folder .toolstamp/audit, or a file that `toolstamp audit export` wrote",
    );
  }
  if (names.size < streamed.length || (names.size > 1 && hasEvidence)) {
    throw new Error(
      "these files hold more than one log; give one audit folder or one evidence file",
    );
  }
  return { parts, seals, offered };
}
