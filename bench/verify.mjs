// Verifying signatures, natively and in wasm.

import assert from "node:assert/strict";
import { createPublicKey } from "node:crypto";
import fs from "node:fs";
import { ed25519 } from "@noble/curves/ed25519.js";
import { createVerifier } from "toolstamp";
import { signedParts, verifies } from "./peer-verify.mjs";
import { projectOf, RELEASE, race, run, speedRow } from "./support.mjs";

export async function verify() {
  const project = projectOf(10_000);
  const [keyFile, folder] = ["trust/test.pub", "manifests"].map((name) =>
    project.path(`.toolstamp/${name}`),
  );
  const [native, script] = await race(
    { rounds: 5 },
    () => run(RELEASE, ["-C", project.root, "verify", folder]),
    () => run(process.execPath, ["bench/peer-verify.mjs", keyFile, folder]),
  );
  speedRow("`toolstamp verify`, 10,000 manifests", native, "Node script", script, 5);

  const fewer = projectOf(3000);
  const itsFiles = ["trust/test.pub", "manifests"].map((name) => fewer.path(`.toolstamp/${name}`));
  const [ours, plain] = await race(
    { rounds: 9 },
    () => run(RELEASE, ["-C", fewer.root, "verify", itsFiles[1]]),
    () => run(process.execPath, ["bench/peer-verify.mjs", ...itsFiles, "plain"]),
  );
  speedRow("`toolstamp verify`, 3,000 manifests", ours, "a script that sorts keys", plain, 4);

  const documents = fs.readdirSync(folder).map((name) => fs.readFileSync(`${folder}/${name}`));
  const [verifier, key] = [
    await createVerifier({ trust: [project.key.pem] }),
    createPublicKey(project.key.pem),
  ];
  const raw = key.export({ type: "spki", format: "der" }).subarray(-32);
  // No document is seen twice by one contender.
  const fresh = (check) => {
    let next = 0;
    return () => assert.ok(check(documents[next++]));
  };
  const [wasm, nodeCrypto, noble] = await race(
    { rounds: 15, calls: 300 },
    fresh((bytes) => verifier.verify(bytes).code === "PROVENANCE_VALID"),
    fresh((bytes) => verifies(bytes, key)),
    fresh((bytes) => ed25519.verify(...signedParts(bytes).reverse(), raw)),
  );
  speedRow("First verification in wasm", wasm, "Node script", nodeCrypto, 1.2);
  speedRow("First verification in wasm", wasm, "@noble/curves", noble, 5);
}
