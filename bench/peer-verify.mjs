// The peer: what one would write with `canonicalize` and node:crypto. As a program, it verifies
// the folder in its second argument under the key in its first. With `plain` as its third, it
// only sorts keys, which is faster and is enough for these documents.

import { createPublicKey, verify } from "node:crypto";
import fs from "node:fs";
import { join } from "node:path";
import canonicalize from "canonicalize";

function sorted(value) {
  if (Array.isArray(value)) return value.map(sorted);
  if (typeof value !== "object" || value === null) return value;
  const copy = {};
  for (const key of Object.keys(value).sort()) copy[key] = sorted(value[key]);
  return copy;
}

const write = process.argv[4] === "plain" ? (value) => JSON.stringify(sorted(value)) : canonicalize;

export function signedParts(bytes) {
  const { signature, ...content } = JSON.parse(bytes);
  return [Buffer.from(write(content)), Buffer.from(signature, "base64")];
}

export function verifies(bytes, key) {
  const [message, signature] = signedParts(bytes);
  return verify(null, message, key, signature);
}

if (process.argv[1] === import.meta.filename) {
  const [key, folder] = [createPublicKey(fs.readFileSync(process.argv[2])), process.argv[3]];
  const results = fs
    .readdirSync(folder)
    .map((name) => verifies(fs.readFileSync(join(folder, name)), key));
  process.exitCode = results.every(Boolean) ? 0 : 1;
}
