// Provenance.

import * as wasm from "./generated/provenance.js";
import type { Verification } from "./generated/types.js";
import { jsonBytes } from "./json.js";
import { keyFiles, type PublicKey } from "./keys.js";
import { start } from "./wasm.js";

export interface Verifier {
  /** Gives a document exactly one code. Pass the file as read: parsing it hides a duplicate key. */
  verify(document: string | Uint8Array): Verification;
}

/** Rejects unless `trust` holds at least one public key, and nothing else. */
export async function createVerifier(options: { trust: readonly PublicKey[] }): Promise<Verifier> {
  await start(
    [wasm.initSync, wasm.default],
    "verifier_new",
    () => import("./generated/verify.packed.js"),
  );
  const verifier = new wasm.Verifier(keyFiles(wasm.KeyFiles, "trust", options?.trust));
  return { verify: (document) => JSON.parse(verifier.verify(jsonBytes(document))) };
}
