// The package's main entry. It runs wherever WebAssembly does.

export { type AuditLog, type LogFile, openAuditLog, type PolicyChange } from "./audit.js";
export { createDecider, type Decider, type DeciderOptions } from "./decider.js";
export type * from "./generated/types.js";
export { type JsonSource, JsonText } from "./json.js";
export { canonicalize, createVerifier, type PublicKey, type Verifier } from "./verifier.js";
export { loadWasm } from "./wasm.js";
