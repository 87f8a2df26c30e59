// How the time to compile a schema grows with its size.

import assert from "node:assert/strict";
import { createDecider } from "toolstamp";
import { Key, manifest, policy } from "../tests/support/project.mjs";
import { growthRow, race } from "./support.mjs";

export async function schemas() {
  const key = new Key();
  const job = (count) => {
    const each = (make) =>
      Object.fromEntries(Array.from({ length: count }, (_, at) => [`p${at}`, make(at)]));
    const input_schema = {
      properties: each((at) => ({ $ref: `#/$defs/p${at}` })),
      $defs: each(() => ({ type: "string", pattern: "^[a-z]+$" })),
    };
    const manifests = { a: JSON.stringify(key.sign(manifest("a", { input_schema }))) };
    const options = {
      trust: [key.pem],
      manifests,
      policy: policy({ rules: [{ id: "all", effect: "allow" }] }),
    };
    return async () => assert.equal((await createDecider(options)).tools("dev").length, 1);
  };
  const [all, part] = await race({ rounds: 5 }, job(20_000), job(2000));
  const work = "Load a schema in wasm, 20,000 references and patterns";
  growthRow(work, all, "a tenth", part, 13);
}
