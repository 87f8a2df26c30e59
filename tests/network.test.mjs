// Tools are held to their hosts. The cases are in network/, and run in a network of their own.

import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { islandIsPossible, runOnIsland } from "./support/island.mjs";
import { needs, which } from "./support/needs.mjs";
import { Project } from "./support/project.mjs";

const programs = ["curl", "git", "npm", "openssl", "python3"];
const possible = islandIsPossible() && programs.every((program) => which(program));

for (const name of ["boundary", "programs"]) {
  test(`network: ${name}`, needs(possible, `user namespaces, ${programs.join(", ")}`), (t) => {
    const { status, stdout, stderr } = runOnIsland(
      join(import.meta.dirname, `network/${name}.mjs`),
    );
    assert.equal(status, 0, stdout + stderr);
    assert.match(stdout, /pass [1-9]/);
    t.diagnostic(stdout);
  });
}

test("a stored project with hosts and limits still verifies and replays", () => {
  const project = new Project();
  fs.cpSync(join(import.meta.dirname, "formats/v2/network"), project.root, { recursive: true });
  for (const command of ["verify", "audit verify", "audit replay"])
    project.ok(...command.split(" "));
  const [, fetched, , spun] = project.records();
  assert.deepEqual([fetched.hosts.length, spun.limit], [2, "cpu_ms"]);
});
