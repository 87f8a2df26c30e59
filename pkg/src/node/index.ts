// `toolstamp/node`: a gate over a project on disk.

export { DeniedError, type GateDecision, NoEffectError } from "../denial.js";
export type { Decision, Manifest, Outcome, Question, Reason } from "../generated/types.js";
export { JsonText } from "../json.js";
export type { Ask } from "./asking.js";
export type { CallResult } from "./binary.js";
export { openGate } from "./gate.js";
export type {
  CallOptions,
  Conversation,
  ConversationOptions,
  Gate,
  GateOptions,
  Handler,
  HandlerContext,
  ProjectGate,
} from "./types.js";
