// What a caller is told about a call that may not run.

import type { Decision } from "../generated/types.js";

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
