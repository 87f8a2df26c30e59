// One audit log in wasm memory. `openAuditLog` and the viewer are built on it, once wasm is loaded.

import * as wasm from "./generated/audit.js";
import type {
  CallFilter,
  CallSummary,
  Decision,
  Explanation,
  FileKind,
  LoggedCall,
  Prediction,
  Report,
  Step,
  StoryEvent,
} from "./generated/types.js";
import { type JsonSource, jsonBytes } from "./json.js";
import { keyFiles, type PublicKey } from "./keys.js";
import { checkSize } from "./size.js";

const PIECE = 2 ** 20;
const SUMMARIES_AT_ONCE = 10_000;

/** As much of a `Blob` as reading takes. */
export interface Sliceable {
  size: number;
  slice(start: number, end: number): { arrayBuffer(): Promise<ArrayBuffer> };
}

/** A file of a log, under its name without any folder. */
export interface LogPart<File = Sliceable> {
  name: string;
  kind: "evidence" | "chain" | "stored";
  file: File;
}

/** What an auditor has besides the log. */
export interface Supplied {
  trust: readonly PublicKey[];
  approvers: readonly PublicKey[];
  /** Keys that the auditor has not confirmed. */
  offered: readonly PublicKey[];
  seals: Uint8Array[];
}

/** All of a document, or enough of it to be refused. */
export async function startOf(file: Sliceable): Promise<Uint8Array<ArrayBuffer>> {
  return new Uint8Array(await file.slice(0, wasm.maxBytes() + 1).arrayBuffer());
}

export function kindOf(path: string, start: Uint8Array): FileKind {
  return JSON.parse(wasm.fileKind(path, start));
}

export function sizeOf(parts: LogPart<{ size: number }>[]): number {
  return parts.reduce((sum, { file }) => sum + file.size, 0);
}

export class Log {
  /** Every call of every chain, oldest first. */
  readonly calls: CallSummary[] = [];
  readonly #audit: wasm.Audit;
  #isOpen = true;

  /** `onProgress` is given the fraction that has been read, and may throw to stop. */
  static async read(parts: LogPart[], onProgress?: (fraction: number) => void): Promise<Log> {
    const total = sizeOf(parts);
    checkSize(total);
    const audit = wasm.Audit.start(total);
    try {
      let read = 0;
      for (const { name, file } of parts.filter(({ kind }) => kind === "stored")) {
        audit.document(name, await startOf(file));
        read += file.size;
      }
      for (const { name, file, kind } of parts.filter(({ kind }) => kind !== "stored")) {
        const feed = (piece?: Uint8Array) =>
          kind === "chain" ? audit.chain(name, piece) : audit.evidence(piece);
        for await (const piece of pieces(file)) {
          feed(piece);
          read += piece.length;
          onProgress?.(read / total);
        }
        feed();
      }
      return new Log(audit);
    } catch (error) {
      audit.free();
      throw error;
    }
  }

  private constructor(audit: wasm.Audit) {
    this.#audit = audit;
    for (const count = audit.finish(); this.calls.length < count; ) {
      this.calls.push(...JSON.parse(audit.summaries(this.calls.length, SUMMARIES_AT_ONCE)));
    }
  }

  report({ trust, approvers, offered, seals }: Supplied): Report {
    const own = [
      keyFiles(wasm.KeyFiles, "trust", trust),
      keyFiles(wasm.KeyFiles, "approvers", approvers),
    ] as const;
    return JSON.parse(
      this.#audit.report(...own, keyFiles(wasm.KeyFiles, "offered", offered), seals),
    );
  }

  isFittedBy(seal: Uint8Array): boolean {
    return this.#audit.isFittedBy(seal);
  }

  call(index: number): LoggedCall | null {
    return JSON.parse(this.#audit.call(index));
  }

  csvLine(index: number, more: string[]): string {
    return this.#audit.csvLine(index, more);
  }

  /** For each call, 1 if the filter chooses it. */
  chosen(filter: CallFilter): Uint8Array {
    return this.#audit.chosen(JSON.stringify(filter));
  }

  /** By index, what happened in each call of this one's conversation. */
  story(index: number): Map<number, StoryEvent[]> {
    return new Map(JSON.parse(this.#audit.story(index)));
  }

  explain(index: number): Explanation | null {
    return JSON.parse(this.#audit.explain(index));
  }

  tryPolicy(policy: JsonSource): { index: number; to: Decision | null }[] {
    const found: [number, Prediction][] = JSON.parse(this.#audit.trial(jsonBytes(policy)));
    return found.map(([index, one]) => ({ index, to: one.result === "changes" ? one.to : null }));
  }

  triedSteps(policy: JsonSource, index: number): Step[] {
    return JSON.parse(this.#audit.triedSteps(jsonBytes(policy), index));
  }

  close(): void {
    if (this.#isOpen) this.#audit.free();
    this.#isOpen = false;
  }
}

/** The browser fetches each piece while the one before is being checked. */
async function* pieces(file: Sliceable): AsyncGenerator<Uint8Array> {
  const fetch = (at: number) => file.slice(at, at + PIECE).arrayBuffer();
  for (let [at, next] = [0, fetch(0)]; at < file.size; at += PIECE) {
    const piece = new Uint8Array(await next);
    next = fetch(at + PIECE);
    // If the caller stops here, nobody awaits this piece.
    next.catch(() => {});
    yield piece;
  }
}
