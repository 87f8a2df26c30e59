// `toolstamp/node`: a gate over a project on disk.

export type { Decision, Manifest, Outcome, Reason } from "../generated/types.js";
export { JsonText } from "../json.js";
export type { CallResult } from "./binary.js";
export { DeniedError, type GateDecision } from "./denial.js";
export {
  type CallOptions,
  type Gate,
  type GateOptions,
  type Handler,
  type HandlerContext,
  openGate,
} from "./gate.js";
