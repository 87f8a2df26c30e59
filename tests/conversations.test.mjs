// Conversations in the Node gate, beside the binary's in the same project.

import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { mock, test } from "node:test";
import { openGate } from "toolstamp/node";
import { eventually } from "./support/gateway.mjs";
import { BINARY } from "./support/needs.mjs";
import { Key, Project } from "./support/project.mjs";

async function setUp(t, rule, options) {
  const project = Project.create();
  const run = { command: ["echo", "ran"] };
  project.tool("fetch", { labels: ["untrusted"], run });
  project.tool("send", { run, allowed_agents: ["*"] });
  const rules = [
    { id: "all", effect: "allow" },
    { id: "guard", tools: ["send"], ...rule },
  ];
  project.policy({ rules, agents: { "*": { max_tier: "low" } } });
  const gate = await openGate({ root: project.root, agent: "dev", binary: BINARY, ...options });
  t.after(() => gate.close());
  return { project, gate };
}

const reason = async (decision) => (await decision).reason;
const NEW_RECIPIENT = {
  effect: "ask",
  after: ["untrusted"],
  when: [{ argument: "/to", op: "vouched", value: false }],
};

test("a label counts from the moment its call is allowed, in every process", async (t) => {
  const { project, gate } = await setUp(t, { effect: "deny", after: ["untrusted"] });
  const chat = gate.conversation("a", { principal: "alice" });
  const parallel = [chat.authorize("fetch", {}), chat.authorize("send", {})];
  assert.deepEqual(await Promise.all(parallel.map(reason)), ["ALLOWED", "RULE_DENIED"]);
  assert.equal(project.run("call", "send", "--agent", "dev", "--conversation", "a").status, 1);
  assert.equal(await reason(gate.conversation("b").check("send", {})), "ALLOWED");
  project.ok("call", "fetch", "--agent", "dev", "--conversation", "b");
  const other = gate.conversation("b", { agent: "helper" });
  assert.equal(await reason(other.authorize("send", {})), "RULE_DENIED");
  fs.rmSync(project.path(".toolstamp/history"), { recursive: true });
  assert.equal(await reason(chat.authorize("send", {})), "RULE_DENIED");
  assert.equal(project.records().at(-1).principal, "alice");
  project.ok("audit", "replay");
});

test("one gate keeps a thousand budgets apart, on one chain", async (t) => {
  const beyond = { calls: 2, per: "conversation" };
  const { project, gate } = await setUp(t, { effect: "deny", beyond });
  const calls = Array.from({ length: 3000 }, (_, at) =>
    gate.conversation(`c${at % 1000}`, { agent: `a${at % 7}` }).authorize("send", {}),
  );
  const reasons = await Promise.all(calls.map(reason));
  assert.equal(reasons.filter((one) => one === "ALLOWED").length, 2000);
  assert.equal(project.run("call", "send", "--agent", "dev", "--conversation", "c0").status, 1);
  const report = JSON.parse(project.ok("audit", "replay", "--json"));
  assert.deepEqual(
    report.chains.map(({ records }) => records),
    [1, 3000],
  );
});

test("the person is asked only about what they did not type, and each yes is for one call", async (t) => {
  const answers = [true, false, "yes", new Error("MARKER")];
  const ask = mock.fn(async () => {
    const answer = answers.shift();
    if (answer instanceof Error) throw answer;
    return answer;
  });
  const { project, gate } = await setUp(t, NEW_RECIPIENT);
  const chat = gate.conversation("a", { ask });
  chat.vouch("Send MARKER to bob@a.test, please.");
  await chat.authorize("fetch", {});
  assert.equal(await reason(chat.authorize("send", { to: "bob@a.test" })), "ALLOWED");
  assert.equal(ask.mock.callCount(), 0);
  const reasons = [];
  while (answers.length > 0) reasons.push(await reason(chat.authorize("send", { to: "eve" })));
  const unanswered = ["CONFIRMATION_REQUIRED", "CONFIRMATION_REQUIRED"];
  assert.deepEqual(reasons, ["ALLOWED", "APPROVAL_REFUSED", ...unanswered]);
  const [question] = ask.mock.calls[0].arguments;
  assert.deepEqual([question.tool, question.arguments], ["send", { to: "eve" }]);
  assert.match(question.text, /"eve".*from the call of "fetch"/s);
  await chat.close();
  const again = gate.conversation("a").check("send", { to: "bob@a.test" });
  assert.equal(await reason(again), "CONFIRMATION_REQUIRED");
  assert.doesNotMatch(JSON.stringify(project.records()), /MARKER|bob@/);
  project.ok("audit", "replay");
});

test("a yes does not count for a path that was pointed elsewhere while the person thought", async (t) => {
  const seen = [];
  const { project, gate } = await setUp(t, { effect: "ask" }, { ask });
  function ask({ targets }) {
    seen.push(targets[0].value);
    fs.rmSync(project.path("out"));
    fs.symlinkSync("b", project.path("out"));
    return seen.length === 1;
  }
  project.tool("send", { targets: [{ argument: "/path", type: "path", access: "read" }] });
  fs.symlinkSync("a", project.path("out"));
  assert.equal(await reason(gate.authorize("send", { path: "out" })), "APPROVAL_REFUSED");
  assert.deepEqual(seen, [project.path("a"), project.path("b")]);
});

test("a caller can wait for an approver, or give up", async (t) => {
  const { project, gate } = await setUp(t, { effect: "ask" }, { waitMs: 600_000 });
  const approver = new Key();
  project.write(".toolstamp/approvers/bob.pub", approver.pem);
  const key = approver.save(join(project.home, "bob.key"));
  const waiting = gate.guard("send", () => "ran")({});
  await eventually(() => project.run("approve", "--key", key, "--yes").status === 0);
  assert.equal(await waiting, "ran");
  for (const options of [{ waitMs: 1 }, { signal: AbortSignal.timeout(1) }]) {
    assert.equal(await reason(gate.authorize("send", {}, options)), "CONFIRMATION_REQUIRED");
  }
  project.ok("audit", "replay");
});

test("a call through the binary belongs to its conversation, and asks the same person", async (t) => {
  const ask = mock.fn(({ arguments: { to } }) => to === "carol");
  const { project, gate } = await setUp(t, NEW_RECIPIENT, { ask });
  const chat = gate.conversation("a", { principal: "alice" });
  chat.vouch("Write to bob@a.test.");
  await chat.call("fetch", {}, { callId: "call_1" });
  for (const to of ["bob@a.test", "carol"])
    assert.equal((await chat.call("send", { to })).stdout, "ran\n");
  await assert.rejects(chat.call("send", { to: "eve" }), /APPROVAL_REFUSED/);
  assert.equal(ask.mock.callCount(), 2);
  const [{ conversation, principal, call_id }] = project.records();
  assert.deepEqual([conversation, principal, call_id], ["a", "alice", "call_1"]);
  project.ok("audit", "replay");
});
