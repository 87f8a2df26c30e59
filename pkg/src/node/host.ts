// Answers the verifier's questions about this machine.

import type { Host } from "../generated/verifier.js";
import type { Approvals } from "./approvals.js";
import { crypto, fs } from "./builtins.js";
import { hasCode, Stamps, withFile } from "./files.js";

export function createHost(approvals: Approvals): Host {
  const digests = new Map<string, { stamps: Stamps; digest: string }>();
  return {
    readLink,
    fileDigest(path) {
      const known = digests.get(path);
      if (known?.stamps.hold()) return known.digest;
      const stamps = new Stamps();
      stamps.take(path);
      const digest = withFile(path, hash);
      digests.set(path, { stamps, digest });
      return digest;
    },
    approval: (id) => approvals.find(id),
    approvalUsed: (nonce) => approvals.isSpent(nonce),
  };
}

function readLink(path: string): string | undefined {
  try {
    // Most paths are no link, and an exception costs far more than this call.
    if (!fs.lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) return undefined;
  } catch (error) {
    if (hasCode(error, "ENOTDIR")) return undefined;
    throw error;
  }
  const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
  return decoder.decode(fs.readlinkSync(path, "buffer"));
}

function hash(descriptor: number): string {
  const [sha256, piece] = [crypto().createHash("sha256"), Buffer.alloc(1 << 16)];
  for (;;) {
    const length = fs.readSync(descriptor, piece);
    if (length === 0) return `sha256:${sha256.digest("hex")}`;
    sha256.update(piece.subarray(0, length));
  }
}
