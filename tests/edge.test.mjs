// A decider whose caller keeps the history and the log, as in an edge runtime.

import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { createDecider, NoEffectError } from "toolstamp";
import { Project } from "./support/project.mjs";

const RULES = [
  { id: "all", effect: "allow" },
  { id: "cap", effect: "deny", tools: ["pay"], beyond: { calls: 3, per: "1h" } },
  {
    id: "strangers",
    effect: "ask",
    tools: ["mail"],
    after: ["untrusted"],
    when: [{ argument: "/to", op: "vouched", value: false }],
  },
];

/** A store and a sink that every instance shares. The sink writes the project's audit folder. */
function platform() {
  const project = Project.create();
  project.policy({ rules: RULES });
  const tools = { fetch: { labels: ["untrusted"] }, mail: {}, pay: {} };
  const manifests = Object.fromEntries(
    Object.entries(tools).map(([name, more]) => [name, project.read(project.tool(name, more))]),
  );
  const kept = { turn: 0, ledgers: {} };
  const store = {
    read: () => setImmediate(structuredClone(kept)),
    async write(turn, ledgers) {
      await setImmediate();
      if (turn !== kept.turn) return false;
      Object.assign(kept.ledgers, ledgers);
      return ++kept.turn > 0;
    },
  };
  const sink = {
    append: async (chain, line) =>
      fs.appendFileSync(project.path(`.toolstamp/audit/${chain}`), line),
    put: async (name, bytes) => project.write(`.toolstamp/audit/${name}`, bytes),
  };
  const options = {
    trust: [project.key.pem],
    policy: project.read(".toolstamp/policy.json"),
    manifests,
  };
  return {
    project,
    store,
    sink,
    options,
    instance: () => createDecider({ ...options, store, sink }),
  };
}

const call = (tool, more) => ({ tool, agent: "dev", arguments: {}, ...more });

test("labels, vouching and answers hold across instances, and the log replays", async () => {
  const { project, instance } = platform();
  const [one, other] = [await instance(), await instance()];
  assert.equal(await one.run(call("fetch", { conversation: "a" }), () => "A page."), "A page.");
  const mail = async (more) =>
    (await other.authorize(call("mail", { conversation: "a", arguments: { to: "eve" }, ...more })))
      .reason;
  assert.equal(await mail(), "CONFIRMATION_REQUIRED");
  assert.equal(await mail({ conversation: "b" }), "ALLOWED");
  assert.equal(await mail({ vouch: ["Write to eve."] }), "ALLOWED");
  assert.equal(await mail({ confirmed: false, answeredBy: "ada" }), "APPROVAL_REFUSED");
  assert.ok(project.records().some(({ answered_by }) => answered_by === "ada"));
  assert.match(project.ok("audit", "replay"), /5 calls/);
});

test("instances that race never pass a budget, and one with no effect is given back", async () => {
  const { project, instance } = platform();
  const deciders = await Promise.all([1, 2, 3].map(instance));
  const declined = () => Promise.reject(new NoEffectError("Declined."));
  await assert.rejects(deciders[0].run(call("pay"), declined), /Declined/);
  const paid = await Promise.allSettled(
    [...deciders, ...deciders].map((one) => one.run(call("pay"), () => 1)),
  );
  assert.equal(paid.filter(({ status }) => status === "fulfilled").length, 3);
  project.ok("audit", "replay");
});

test("a store or a sink that fails denies the call, and the next one goes on", async (t) => {
  const { project, store, sink, options, instance } = platform();
  const decider = await instance();
  const down = () => Promise.reject(new Error("down"));
  for (const [part, method, reason] of [
    [store, "read", "HISTORY_UNAVAILABLE"],
    [store, "write", "HISTORY_UNAVAILABLE"],
    [sink, "append", "AUDIT_UNAVAILABLE"],
  ]) {
    t.mock.method(part, method, down, { times: 1 });
    await assert.rejects(decider.run(call("pay"), assert.fail), new RegExp(`${reason}.*down`));
  }
  assert.equal((await decider.authorize(call("pay"))).reason, "ALLOWED");
  project.ok("audit", "replay");
  await assert.rejects(createDecider({ ...options, store }), /both store and sink/);
  await assert.rejects((await createDecider(options)).authorize(call("pay")), /store and sink/);
});
