// The package's main entry. It runs wherever WebAssembly does.

export { type AuditLog, type LogFile, openAuditLog, type PolicyChange } from "./audit.js";
export { canonicalize } from "./canonicalize.js";
export { createDecider, type Decider, type DeciderOptions } from "./decider.js";
export { DeniedError, NoEffectError } from "./denial.js";
export type * from "./generated/types.js";
export { type JsonSource, JsonText } from "./json.js";
export type { PublicKey } from "./keys.js";
export type { HistoryStore, RecordedCall, RecordedHandler, RecordSink } from "./recorder.js";
export { createVerifier, type Verifier } from "./verifier.js";
export { loadWasm } from "./wasm.js";
