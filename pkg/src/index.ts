// The package's main entry. It runs wherever WebAssembly does.

export type { Provenance, Verification } from "./generated/types.js";
export type { JsonSource } from "./json.js";
export { canonicalize, createVerifier, type PublicKey, type Verifier } from "./verifier.js";
export { loadWasm } from "./wasm.js";
