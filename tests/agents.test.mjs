// The real coding agents behind their hooks. The cases are in agents/, and run in a network of
// their own, with a scripted model.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { PROGRAMS } from "./support/agents.mjs";
import { islandIsPossible, runOnIsland } from "./support/island.mjs";
import { needs } from "./support/needs.mjs";

for (const [client, program] of Object.entries(PROGRAMS)) {
  test(client, needs(program && islandIsPossible(), `user namespaces and ${client}`), (t) => {
    const file = join(import.meta.dirname, `agents/${client}.mjs`);
    const { status, stdout, stderr } = runOnIsland(file);
    assert.equal(status, 0, stdout + stderr);
    assert.match(stdout, /pass [1-9]/);
    t.diagnostic(stdout);
  });
}
