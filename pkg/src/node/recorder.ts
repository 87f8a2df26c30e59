// Decides a call, spends its approval and puts the decision on disk.

import { join } from "node:path";
import type { Decision, OutcomeStatus } from "../generated/types.js";
import type { Judgement } from "../generated/verifier.js";
import { encodeArguments, messageOf } from "../json.js";
import { canonicalize } from "../verifier.js";
import type { Approvals } from "./approvals.js";
import { crypto } from "./builtins.js";
import { Chain } from "./chain.js";
import type { GateDecision } from "./denial.js";

/** An allowed call whose decision is on disk. */
export interface Ticket {
  /** A copy of the arguments that were judged. */
  judged: unknown;
  resolved: unknown;
  /** Records how the call ended. By now the tool has run, so a failure is only reported. */
  finish(status: OutcomeStatus, output?: unknown): void;
  /** Instead of `finish`, when no outcome will follow. */
  release(): void;
}

export interface Recorded {
  decision: GateDecision;
  ticket?: Ticket;
}

export class Recorder {
  readonly #folder: string;
  readonly #approvals: Approvals;
  #current: Chain | undefined;

  constructor(root: string, approvals: Approvals) {
    this.#folder = join(root, ".toolstamp", "audit");
    this.#approvals = approvals;
  }

  /** Whoever loses the race for an approval decides again, and finds it spent. */
  async authorize(decide: () => Judgement): Promise<Recorded> {
    const judgement = decide();
    let chain: Chain | undefined;
    try {
      const nonce = judgement.nonce();
      chain = this.#chain().hold();
      if (nonce !== undefined && !this.#approvals.claim(nonce)) return this.authorize(decide);
      return this.#recorded(judgement, chain, await chain.record(judgement));
    } catch (error) {
      return { decision: JSON.parse(judgement.unrecorded(messageOf(error))) };
    } finally {
      judgement.free();
      chain?.release();
    }
  }

  close(): void {
    this.#current?.release();
    this.#current = undefined;
  }

  #chain(): Chain {
    if (!this.#current?.isInPlace()) this.close();
    this.#current ??= new Chain(this.#folder);
    return this.#current;
  }

  #recorded(judgement: Judgement, chain: Chain, seq: number): Recorded {
    const decision: Decision = JSON.parse(judgement.decision());
    const request: [id: string, text: string] | null = JSON.parse(judgement.request());
    if (request) return { decision: this.#approvals.file(...request, decision) };
    const permit: [judged: unknown, resolved: unknown] | null = JSON.parse(judgement.permit());
    if (!permit) return { decision };
    const started = performance.now();
    chain.hold();
    const release = () => chain.release();
    const finish = (status: OutcomeStatus, output?: unknown): void => {
      const duration_ms = Math.round(performance.now() - started);
      const unconfined = { exit_code: null, signal: null, confinement: [] };
      try {
        chain.finish(seq, { status, duration_ms, output: digestOf(output), ...unconfined });
      } catch (error) {
        process.emitWarning(
          `the call's outcome was not recorded: ${messageOf(error)}`,
          "Toolstamp",
        );
      }
      release();
    };
    return { decision, ticket: { judged: permit[0], resolved: permit[1], finish, release } };
  }
}

/** Over the bytes of text, or the RFC 8785 bytes of other JSON. Anything else has none. */
function digestOf(output: unknown): string | null {
  try {
    const isRaw = typeof output === "string" || output instanceof Uint8Array;
    const bytes = isRaw ? output : canonicalize(encodeArguments(output).bytes);
    return `sha256:${crypto().createHash("sha256").update(bytes).digest("hex")}`;
  } catch {
    return null;
  }
}
