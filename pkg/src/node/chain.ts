// One hash chain. Node has no file locks, so each gate starts a file that no other writer opens.

import { join } from "node:path";
import type { Outcome } from "../generated/types.js";
import * as wasm from "../generated/verifier.js";
import { crypto, fs, util } from "./builtins.js";
import { syncFolder, writeAtomically } from "./files.js";

const fdatasync = util.promisify(fs.fdatasync);

export class Chain {
  readonly #documents: string;
  readonly #path: string;
  readonly #descriptor: number;
  readonly #inode: number;
  readonly #head: wasm.Head;
  readonly #stored = new Set<string>();
  #holders = 1;
  #length = 0;
  #failed = false;
  #lastSync: Promise<void> = Promise.resolve();
  #nextSync: Promise<void> | undefined;

  constructor(folder: string) {
    const started = new Date().toISOString().replaceAll(/[-:]|\..*/g, "");
    this.#documents = join(folder, "documents");
    this.#path = join(folder, `node-${started}-${crypto().randomBytes(4).toString("hex")}.jsonl`);
    fs.mkdirSync(this.#documents, { recursive: true });
    this.#descriptor = fs.openSync(this.#path, "ax");
    this.#inode = fs.fstatSync(this.#descriptor).ino;
    this.#head = new wasm.Head();
    syncFolder(folder);
  }

  /** Whether the file is where it was, as this gate left it. A deleted one would lose records. */
  isInPlace(): boolean {
    const found = fs.statSync(this.#path, { throwIfNoEntry: false });
    return !this.#failed && found?.ino === this.#inode && found.size === this.#length;
  }

  /** Stores the documents, then writes the decision. Resolves to its `seq` once it is on disk. */
  async record(judgement: wasm.Judgement): Promise<number> {
    for (const [index, digest] of judgement.documents().entries()) {
      if (this.#stored.has(digest)) continue;
      const path = join(this.#documents, `${digest}.json`);
      if (!fs.existsSync(path)) {
        writeAtomically(path, judgement.document(index), 0o666);
        syncFolder(this.#documents);
      }
      this.#stored.add(digest);
    }
    const seq = this.#head.seq();
    this.#write(this.#head.decision(judgement));
    await this.#sync();
    return seq;
  }

  /** It reaches the disk with the next decision at the latest. */
  finish(seq: number, outcome: Outcome): void {
    this.#write(this.#head.outcome(seq, Date.now(), JSON.stringify(outcome)));
  }

  /** Keeps the file open until a matching `release`. Its maker holds it from the start. */
  hold(): this {
    this.#holders++;
    return this;
  }

  release(): void {
    if (--this.#holders > 0) return;
    fs.closeSync(this.#descriptor);
    this.#head.free();
  }

  #write(text: string): void {
    if (this.#failed) throw new Error("an earlier write to the log failed");
    const line = Buffer.from(text);
    try {
      fs.writeFileSync(this.#descriptor, line);
    } catch (error) {
      this.#failed = true;
      fs.ftruncateSync(this.#descriptor, this.#length);
      throw error;
    }
    this.#length += line.length;
  }

  /** One sync serves all who wrote before it began. After one has failed, every later one does. */
  #sync(): Promise<void> {
    this.#nextSync ??= this.#lastSync.then(() => {
      this.#nextSync = undefined;
      return fdatasync(this.#descriptor).catch((error: unknown) => {
        this.#failed = true;
        throw error;
      });
    });
    this.#lastSync = this.#nextSync;
    return this.#nextSync;
  }
}
