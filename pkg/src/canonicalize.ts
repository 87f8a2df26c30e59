// Canonical JSON.

import * as wasm from "./generated/canonical.js";
import packed from "./generated/canonical.packed.js";
import { type JsonSource, jsonBytes } from "./json.js";
import { startNow } from "./wasm.js";

/** The RFC 8785 text of a document. A string is read as JSON text. Any finite double is legal. */
export function canonicalize(document: JsonSource): string {
  startNow(wasm.initSync, packed);
  return wasm.canonicalize(jsonBytes(document));
}
