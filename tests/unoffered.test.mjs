// The gateway runs nothing that it does not offer, and records the refusal.

import assert from "node:assert/strict";
import * as fs from "node:fs";
import { test } from "node:test";
import { connect, failed, succeeded } from "./support/gateway.mjs";
import { Project } from "./support/project.mjs";
import { decisions, ERAS, importOffering } from "./support/team.mjs";

for (const era of ERAS) {
  test(`what is not listed is not run (${era})`, async (t) => {
    const project = Project.create();
    importOffering(project, "s", era);
    const writes = { capabilities: ["fs.write"], run: { command: ["touch", "ran"] } };
    project.tool("claude__Bash", writes);
    project.tool("of_a_harness", {});
    const { client, call, names } = await connect(t, project, era);
    const listed = await names();
    const unlisted = [
      "claude__Bash",
      "of_a_harness",
      "s__prompt_test_simple_prompt",
      "s__resources",
    ];
    for (const name of unlisted) {
      assert.ok(!listed.includes(name), name);
      failed(await call(name, {}), /UNKNOWN_TOOL/);
    }
    project.tool("added", writes);
    await assert.rejects(client.getPrompt({ name: "added" }), /UNKNOWN_TOOL/);
    assert.ok(!fs.existsSync(project.path("ran")));
    assert.deepEqual(
      decisions(project).map(({ tool, reason }) => [tool, reason]),
      [...unlisted, "added"].map((name) => [name, "UNKNOWN_TOOL"]),
    );
    succeeded(await call("added", {}));
    assert.ok(fs.existsSync(project.path("ran")));
    project.ok("audit", "replay");
  });
}
