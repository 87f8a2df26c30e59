// Provenance and canonical JSON.

import type { Verification } from "./generated/types.js";
import * as wasm from "./generated/verifier.js";
import { type JsonSource, jsonBytes, utf8 } from "./json.js";
import { loadWasm, loadWasmNow } from "./wasm.js";

/** A public key file's contents: SPKI PEM or an `ssh-ed25519` line. */
export type PublicKey = string | Uint8Array;

export interface Verifier {
  /** Gives a document exactly one code. Pass the file as read: parsing it hides a duplicate key. */
  verify(document: string | Uint8Array): Verification;
}

/** Rejects unless `trust` holds at least one public key, and nothing else. */
export async function createVerifier(options: { trust: readonly PublicKey[] }): Promise<Verifier> {
  await loadWasm();
  const verifier = new wasm.Verifier(keyFiles("trust", options?.trust));
  return { verify: (document) => JSON.parse(verifier.verify(jsonBytes(document))) };
}

/** The RFC 8785 text of a document. A string is read as JSON text. Any finite double is legal. */
export function canonicalize(document: JsonSource): string {
  loadWasmNow();
  return wasm.canonicalize(jsonBytes(document));
}

/** Keys given in the option `option`, as a folder of files. */
export function keyFiles(option: string, keys: readonly PublicKey[] = []): wasm.KeyFiles {
  if (!Array.isArray(keys)) throw new TypeError(`${option} must be an array of public keys`);
  const files = new wasm.KeyFiles();
  for (const [index, key] of keys.entries()) files.add(`${option}[${index}].pub`, utf8(key));
  return files;
}
