// The drafts of `suggest`, put in place for a server that we did not write.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { importServer } from "./support/gateway.mjs";
import { REPOSITORY } from "./support/needs.mjs";
import { Project } from "./support/project.mjs";

test("the filesystem server does the same work again under the drafts, and no other", () => {
  const project = Project.create();
  for (const path of ["src/a.txt", "src/b.txt", "docs/c.txt"]) project.write(path, "text");
  importServer(project, "fs", join(REPOSITORY, "node_modules/.bin/mcp-server-filesystem"), ".");
  const call = (tool, args) =>
    project.run("call", `fs__${tool}`, "--agent", "dev", "--args", JSON.stringify(args)).status;
  // The server replaces a file by writing another beside it.
  const work = () => [
    call("read_text_file", { path: "src/a.txt" }),
    call("write_file", { path: "docs/c.txt", content: "new" }),
  ];
  assert.deepEqual(work(), [0, 0]);
  const { scope, policy } = JSON.parse(project.ok("suggest", "--json"));
  assert.deepEqual(scope.allow, [
    { path: "docs", access: "write" },
    { path: "src/a.txt", access: "read" },
  ]);
  project.scope(scope);
  project.policy(policy);
  assert.deepEqual(work(), [0, 0]);
  assert.equal(call("read_text_file", { path: "src/b.txt" }), 1);
  assert.equal(call("create_directory", { path: "docs/d" }), 1);
});
