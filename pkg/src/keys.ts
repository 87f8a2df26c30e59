// Public keys, as the verifier takes them.

import type { KeyFiles } from "./generated/verifier.js";
import { utf8 } from "./json.js";

/** A public key file's contents: SPKI PEM or an `ssh-ed25519` line. */
export type PublicKey = string | Uint8Array;

/** Keys given in the option `option`, as a folder of files in the memory of this part of the wasm. */
export function keyFiles(
  Files: new () => KeyFiles,
  option: string,
  keys: readonly PublicKey[] = [],
): KeyFiles {
  if (!Array.isArray(keys)) throw new TypeError(`${option} must be an array of public keys`);
  const files = new Files();
  for (const [index, key] of keys.entries()) files.add(`${option}[${index}].pub`, utf8(key));
  return files;
}
