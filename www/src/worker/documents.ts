// Verifies documents under the reader's keys.

import { canonicalize, createVerifier, type JsonSource, type Verification } from "toolstamp";

/** With no key, there is no result. */
export async function verify(
  documents: (string | Uint8Array)[],
  trust: string[],
): Promise<Verification[]> {
  if (trust.length === 0) return [];
  const verifier = await createVerifier({ trust });
  return documents.map((document) => verifier.verify(document));
}

export function signedBytes(document: JsonSource): string | undefined {
  try {
    const value = JSON.parse(canonicalize(document));
    delete value.signature;
    return canonicalize(JSON.stringify(value));
  } catch {
    // The verification says why the document is unreadable.
    return undefined;
  }
}
