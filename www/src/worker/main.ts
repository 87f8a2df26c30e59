// The worker: it holds the log and the verifier, so that the page never waits for either.

import {
  type AuditLog,
  canonicalize,
  createVerifier,
  loadWasm,
  openAuditLog,
  type Verification,
} from "toolstamp";
import { type Filter, Index } from "./query.js";

/** More than anyone reads. The counts cover the rest. */
const CHANGES_SHOWN = 200;

let log: AuditLog | undefined;
let index = new Index([]);

const methods = {
  start: (wasm: ArrayBuffer) => loadWasm(wasm),

  /** The log that was open stays so unless the new one opens. */
  async open(files: File[]): Promise<void> {
    const next = await openAuditLog(files, { onProgress: (progress) => postMessage({ progress }) });
    log?.close();
    [log, index] = [next, new Index(next.calls)];
  },

  report: (trust: string[], approvers: string[]) => opened().report({ trust, approvers }),
  select: (filter: Filter) => index.select(filter),
  rows: (start: number, count: number) => index.rows(start, count),
  explain: (call: number) => opened().explain(call),
  latestPolicy: () => opened().explain(opened().calls.length - 1)?.policy ?? null,

  tryPolicy(policy: string) {
    const { calls } = opened();
    const found = opened().tryPolicy(policy);
    const shown = (known: boolean) =>
      found
        .filter(({ to }) => (to !== null) === known)
        .slice(-CHANGES_SHOWN)
        .reverse()
        .flatMap((change) =>
          calls.slice(change.index, change.index + 1).map((call) => ({ ...change, call })),
        );
    const unknown = found.filter(({ to }) => to === null).length;
    const counts = { calls: calls.length, changed: found.length - unknown, unknown };
    return { counts, changed: shown(true), unknown: shown(false) };
  },

  /** Rejects unless the text is one public key. */
  async checkKey(key: string): Promise<void> {
    await createVerifier({ trust: [key] });
  },

  async verify(document: string | Uint8Array, trust: string[]) {
    const verification: Verification = (await createVerifier({ trust })).verify(document);
    return { verification, signedBytes: signedBytes(document) };
  },
};

export type Methods = typeof methods;

function opened(): AuditLog {
  if (!log) throw new Error("no log is open");
  return log;
}

function signedBytes(document: string | Uint8Array): string | undefined {
  try {
    const value = JSON.parse(canonicalize(document));
    delete value.signature;
    return canonicalize(JSON.stringify(value));
  } catch {
    // The verification says why the document is unreadable.
    return undefined;
  }
}

addEventListener("message", async ({ data }: MessageEvent) => {
  const { id, method, args } = data as { id: number; method: keyof Methods; args: unknown[] };
  try {
    postMessage({ id, result: await Reflect.apply(methods[method], undefined, args) });
  } catch (error) {
    postMessage({ id, error: error instanceof Error ? error.message : String(error) });
  }
});
