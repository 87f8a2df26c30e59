// No edit of a rule starts its budget anew.

import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { openGate } from "toolstamp/node";
import { Project } from "./support/project.mjs";
import { reason } from "./support/state.mjs";

const BUDGET = { total: 500, argument: "/amount", per: "1d" };
const IN_EUROS = [{ argument: "/currency", op: "eq", value: "EUR" }];
const RULE = { id: "old", effect: "deny", tools: ["pay"], when: IN_EUROS, beyond: BUDGET };

const rules = (project, ...more) =>
  project.policy({ rules: [{ id: "all", effect: "allow" }, ...more] });
const pay = (project, amount, currency = "EUR", tool = "pay") =>
  reason(project, tool, "--conversation", "c", "--args", JSON.stringify({ amount, currency }));

/** 400 euros are paid in two calls, beside calls that the rule does not select. */
function spent() {
  const project = Project.create();
  const run = { command: ["true"] };
  project.tool("pay", { run, capabilities: ["money"] });
  project.tool("quote", { run, record: ["/amount"] });
  rules(project, RULE);
  const made = [[300], [100], [900], [900, "USD"], [900, "EUR", "quote"]];
  assert.deepEqual(
    made.map((call) => pay(project, ...call) === "ALLOWED"),
    [true, true, false, true, true],
  );
  return project;
}

for (const [edit, members] of Object.entries({
  "a new id": { id: "new" },
  "the same period, spelt otherwise": { beyond: { ...BUDGET, per: "24h" } },
  "a longer period": { beyond: { ...BUDGET, per: "7d" } },
  "a conversation for a period": { beyond: { ...BUDGET, per: "conversation" } },
  "a new id and other selectors": { id: "new", tools: undefined, capabilities: ["money"] },
  "a new id and other conditions": {
    id: "new",
    when: [{ argument: "/currency", op: "matches", value: "EUR|GBP" }],
  },
  "calls for a total": { id: "new", beyond: { calls: 3, per: "1d" } },
})) {
  test(`after ${edit}, exactly what is left can be spent`, () => {
    const project = spent();
    rules(project, { ...RULE, ...members });
    if (!members.beyond?.calls) assert.equal(pay(project, 101), "RULE_DENIED");
    assert.equal(pay(project, 100), "ALLOWED");
    assert.equal(pay(project, 1), "RULE_DENIED");
    project.ok("audit", "replay");
    fs.rmSync(project.path(".toolstamp/history/journal"));
    assert.equal(pay(project, 1), "RULE_DENIED");
  });
}

test("a rule that is put back counts the calls made while it was away or renamed", () => {
  const project = spent();
  rules(project, { ...RULE, id: "new" });
  assert.equal(pay(project, 100), "ALLOWED");
  rules(project, RULE);
  assert.equal(pay(project, 1), "RULE_DENIED");

  const twice = { id: "twice", effect: "deny", tools: ["quote"], beyond: { calls: 3, per: "1d" } };
  for (const present of [[twice], []]) {
    rules(project, ...present);
    assert.equal(pay(project, 1, "EUR", "quote"), "ALLOWED");
  }
  rules(project, twice);
  assert.equal(pay(project, 1, "EUR", "quote"), "RULE_DENIED");
});

test("a gate that is open sees the renamed rule, and the log is counted once", async () => {
  const project = spent();
  const gate = await openGate({ agent: "dev", root: project.root });
  const ask = async (amount) => (await gate.authorize("pay", { amount, currency: "EUR" })).reason;
  assert.equal(await ask(50), "ALLOWED");
  rules(project, { ...RULE, id: "new" });
  assert.deepEqual([await ask(51), await ask(25)], ["RULE_DENIED", "ALLOWED"]);
  rules(project, { ...RULE, id: "new", beyond: { ...BUDGET, total: 600 } });
  assert.deepEqual([pay(project, 125), await ask(1)], ["ALLOWED", "RULE_DENIED"]);
  await gate.close();
  assert.equal(project.read(".toolstamp/history/journal").match(/is_whole/g).length, 2);
});
