// A budget is given back for a call that never started, or whose harness says it had no effect.

import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { NoEffectError, openGate } from "toolstamp/node";
import { Project } from "./support/project.mjs";

function budgeted(beyond, id = "cap", project = Project.create()) {
  project.policy({
    rules: [
      { id: "all", effect: "allow" },
      { id, effect: "deny", beyond },
    ],
  });
  return project;
}

const refunds = (project) =>
  project
    .records()
    .flatMap(({ status, refunded }) => (status ? [[status, refunded ?? false]] : []));

for (const per of ["conversation", "1h"]) {
  test(`for each ${per}, only a failure with no effect is given back, also from the log`, async () => {
    const beyond = { total: 10, argument: "/amount", per };
    const project = budgeted(beyond);
    project.tool("pay", { labels: ["private"] });
    const gate = await openGate({ root: project.root, agent: "dev" });
    const failing = (error) => gate.guard("pay", () => Promise.reject(error));
    await assert.rejects(failing(new Error("Timed out."))({ amount: 4 }), /Timed out/);
    await assert.rejects(failing(new NoEffectError("Declined."))({ amount: 6 }), /Declined/);
    const wrapped = new Error("Failed.", { cause: new NoEffectError() });
    await assert.rejects(failing(wrapped)({ amount: 5.5 }), /Failed/);
    const stop = new AbortController();
    const stopped = gate.guard("pay", assert.fail)({ amount: 6 }, { signal: stop.signal });
    stop.abort();
    await assert.rejects(stopped, /abort/);
    await gate.close();
    assert.deepEqual(refunds(project), [
      ["failed", false],
      ["failed", true],
      ["failed", true],
      ["cancelled", true],
    ]);

    const status = (amount) =>
      project.run("check", "pay", "--agent", "dev", "--args", JSON.stringify({ amount })).status;
    assert.deepEqual([status(6), status(6.01)], [0, 1]);
    fs.rmSync(project.path(".toolstamp/history/journal"));
    assert.deepEqual([status(6), status(6.01)], [0, 1], "made again from the log");
    budgeted(beyond, "renamed", project);
    assert.deepEqual([status(6), status(6.01)], [0, 1], "counted again for another rule");
    project.ok("audit", "replay");
  });
}

test("a program that cannot be started spends nothing, and one that fails does", () => {
  const project = budgeted({ calls: 1, per: "1h" });
  project.tool("absent", { run: { command: ["./no-such-program"] } });
  project.tool("fails", { run: { command: ["false"] } });
  const told = ["absent", "absent", "fails", "fails"].map(
    (tool) => project.run("call", tool, "--agent", "dev").stderr,
  );
  assert.deepEqual(refunds(project), [
    ["not_started", true],
    ["not_started", true],
    ["failed", false],
  ]);
  assert.match(told[3], /RULE_DENIED/);
  project.ok("audit", "replay");
});
