// The gate's part of the wasm. In a module of its own, it stays out of a bundle that does not use it.

import initAsync, { initSync } from "./generated/verifier.js";
import { start } from "./wasm.js";

export function loadGate(): Promise<void> {
  return start([initSync, initAsync], "project_new", () => import("./generated/gate.packed.js"));
}
