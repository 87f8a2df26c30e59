// What a caller is told about a call that may not run, and what a tool may say of its failure.

import type { Decision } from "./generated/types.js";

/** A recorded decision. */
export interface GateDecision extends Decision {
  /** With `APPROVAL_REQUIRED`, the file to give to `toolstamp approve`. */
  approval_request?: string;
}

/** The call was not allowed. Its message is fit to show to the model. */
export class DeniedError extends Error {
  override readonly name = "DeniedError";
  readonly decision: GateDecision;

  constructor(decision: GateDecision) {
    super(`${decision.reason}: ${decision.detail}`);
    this.decision = decision;
  }
}

/** A tool throws it to say that it failed and changed nothing. Its budgets are then given back. */
export class NoEffectError extends Error {
  override readonly name = "NoEffectError";
}

/** Whether the error is one, or was caused by one. */
export function hadNoEffect(error: unknown): boolean {
  return error instanceof NoEffectError || (error as Error)?.cause instanceof NoEffectError;
}
