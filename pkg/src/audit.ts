// Verifies and replays an audit log, given as files.

import type { CallSummary, Decision, Explanation, Prediction, Report } from "./generated/types.js";
import * as wasm from "./generated/verifier.js";
import { type JsonSource, jsonBytes } from "./json.js";
import { keyFiles, type PublicKey } from "./verifier.js";
import { loadWasm } from "./wasm.js";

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

/** Every call is held in memory, at about twice its size on disk, and wasm can address 4 GiB. */
const MAX_LOG_BYTES = 2 ** 30;
const PIECE = 2 ** 20;
const SUMMARIES_AT_ONCE = 10_000;

/**
 * Reads the files of an audit folder, or one evidence file, and any seals. Other files are passed
 * over. `onProgress` is given the fraction that has been read.
 */
export async function openAuditLog(
  files: Iterable<LogFile>,
  options: { onProgress?: (fraction: number) => void } = {},
): Promise<AuditLog> {
  await loadWasm();
  const { whole, streamed } = await sorted(files);
  const total = [...whole, ...streamed].reduce((sum, { file }) => sum + file.size, 0);
  if (total > MAX_LOG_BYTES) {
    throw new Error(
      "the log is over the limit of 1 GiB; `toolstamp audit replay` streams any size",
    );
  }
  const audit = wasm.Audit.start();
  try {
    for (const { name, file } of whole) audit.file(name, await start(file));
    let read = 0;
    for (const { name, file, kind } of streamed) {
      const feed = (piece?: Uint8Array) =>
        kind === "chain" ? audit.chain(name, piece) : audit.evidence(piece);
      for (let at = 0; at < file.size; at += PIECE) {
        const piece = new Uint8Array(await file.slice(at, at + PIECE).arrayBuffer());
        feed(piece);
        read += piece.length;
        options.onProgress?.(read / total);
      }
      feed();
    }
    return opened(audit);
  } catch (error) {
    audit.free();
    throw error;
  }
}

interface Part {
  name: string;
  kind: string;
  file: Blob;
}

async function sorted(files: Iterable<LogFile>): Promise<{ whole: Part[]; streamed: Part[] }> {
  const [whole, streamed]: [Part[], Part[]] = [[], []];
  for (const file of files) {
    const name = file.name.replace(/^.*[\\/]/, "");
    const kind = wasm.logFileKind(name, await start(file));
    if (kind)
      (kind === "chain" || kind === "evidence" ? streamed : whole).push({ name, kind, file });
  }
  const names = new Set(streamed.map(({ name }) => name));
  if (streamed.length === 0 && !whole.some(({ kind }) => kind === "seal")) {
    throw new Error(
      "these files hold no audit log; give the folder .toolstamp/audit, or a file that `toolstamp audit export` wrote",
    );
  }
  if (names.size < streamed.length || (names.size > 1 && streamed.some(isEvidence))) {
    throw new Error(
      "these files hold more than one log; give one audit folder or one evidence file",
    );
  }
  return { whole, streamed };
}

function isEvidence({ kind }: Part): boolean {
  return kind === "evidence";
}

/** All of a document, or enough of it to be refused. */
async function start(file: Blob): Promise<Uint8Array> {
  return new Uint8Array(await file.slice(0, wasm.maxBytes() + 1).arrayBuffer());
}

function opened(audit: wasm.Audit): AuditLog {
  const calls: CallSummary[] = [];
  let isOpen = true;
  for (const count = audit.finish(); calls.length < count; ) {
    calls.push(...JSON.parse(audit.summaries(calls.length, SUMMARIES_AT_ONCE)));
  }
  return {
    calls,
    report: ({ trust, approvers } = {}) =>
      JSON.parse(audit.report(keyFiles("trust", trust), keyFiles("approvers", approvers))),
    explain: (index) => JSON.parse(audit.explain(index)),
    tryPolicy(policy) {
      const found: [number, Prediction][] = JSON.parse(audit.trial(jsonBytes(policy)));
      return found.map(([index, one]) => ({ index, to: one.result === "changes" ? one.to : null }));
    },
    close() {
      if (isOpen) audit.free();
      isOpen = false;
    },
  };
}
