// `toolstamp/node`.

import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { mock, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { DeniedError, openGate } from "toolstamp/node";
import { eventually } from "./support/gateway.mjs";
import { BINARY, REPOSITORY } from "./support/needs.mjs";
import { Key, Project } from "./support/project.mjs";

const MANIFEST = ".toolstamp/manifests/read.json";

async function setUp(t, options) {
  const project = Project.create();
  project.tool("read", {
    targets: [{ argument: "/path", type: "path", access: "read", default: "." }],
  });
  project.tool("sh", {
    input_schema: { required: ["script"] },
    run: { command: ["sh", "-c", "{script}"] },
  });
  const gate = await openGate({ root: project.root, agent: "dev", binary: BINARY, ...options });
  t.after(() => gate.close());
  return { project, gate };
}

const deniedAs = (reason) => (error) =>
  error instanceof DeniedError && error.decision.reason === reason;

test("a gate does not open on an empty trust store or an invalid policy", async () => {
  const project = Project.create();
  const open = (root = project.root) => openGate({ root, agent: "dev" });
  project.policy({ rules: [{ id: "a", effect: "permit" }] });
  await assert.rejects(open(), /\/rules\/0\/effect/);
  fs.rmSync(project.path(".toolstamp/trust/test.pub"));
  await assert.rejects(open(), /no public key/);
  await assert.rejects(open(project.home), /toolstamp init/);
});

test("an edit counts from the next call, also one that keeps the size and the time", async (t) => {
  const { project, gate } = await setUp(t);
  const reason = async () => (await gate.check("read", {})).reason;
  for (const [file, spoil, expected] of [
    [MANIFEST, () => project.edit(MANIFEST, "fs.read", "fs.reaD"), "PROVENANCE_DENIED"],
    [MANIFEST, () => fs.rmSync(project.path(MANIFEST)), "UNKNOWN_TOOL"],
    [
      ".toolstamp/scope.json",
      () => fs.rmSync(project.path(".toolstamp/scope.json")),
      "OUT_OF_SCOPE",
    ],
    [
      ".toolstamp/policy.json",
      () => project.write(".toolstamp/policy.json", "{"),
      "CONFIG_INVALID",
    ],
    [
      ".toolstamp/trust/test.pub",
      () => project.write(".toolstamp/trust/test.pub", new Key().pem),
      "PROVENANCE_DENIED",
    ],
    [
      ".toolstamp/trust/test.pub",
      () => fs.rmSync(project.path(".toolstamp/trust/test.pub")),
      "CONFIG_INVALID",
    ],
  ]) {
    for (const pause of [0, 70]) {
      const original = project.read(file);
      fs.utimesSync(project.path(file), 1, 1);
      await sleep(pause);
      assert.equal(await reason(), "ALLOWED");
      spoil();
      if (fs.existsSync(project.path(file))) fs.utimesSync(project.path(file), 1, 1);
      assert.equal(await reason(), expected);
      assert.equal(
        gate.tools().some(({ name }) => name === "read"),
        expected === "OUT_OF_SCOPE",
      );
      project.write(file, original);
    }
  }
});

test("documents are not read again while their stamps hold", async (t) => {
  const { gate } = await setUp(t);
  const opened = t.mock.method(fs, "openSync");
  await eventually(async () => {
    opened.mock.resetCalls();
    return (await gate.check("read", {})).decision === "allow" && opened.mock.callCount() === 0;
  });
  await gate.check("sh", { script: "" });
  assert.equal(opened.mock.callCount(), 1);
});

test("guard runs on the judged copy, after the record, and records the outcome", async (t) => {
  const { project, gate } = await setUp(t);
  const args = { path: "a.txt", note: "MARKER" };
  const running = gate.guard("read", (judged, { resolved }) => {
    assert.deepEqual(
      [judged.path, resolved.path, project.records().length],
      ["a.txt", project.path("a.txt"), 1],
    );
    return "MARKER";
  })(args);
  args.path = "/etc/passwd";
  assert.equal(await running, "MARKER");
  await assert.rejects(gate.guard("read", () => Promise.reject(new Error("MARKER")))({}), /MARKER/);
  const handler = mock.fn();
  await assert.rejects(gate.guard("read", handler)(args), deniedAs("OUT_OF_SCOPE"));
  assert.equal(handler.mock.callCount(), 0);

  const records = project.records();
  assert.deepEqual(
    records.map((one) => one.reason ?? one.status),
    ["ALLOWED", "ok", "ALLOWED", "failed", "OUT_OF_SCOPE"],
  );
  assert.equal(records[1].output, project.keyedDigest("MARKER"));
  assert.doesNotMatch(JSON.stringify(records), /MARKER/);
});

test("arguments that are not JSON are denied and recorded", async (t) => {
  const { project, gate } = await setUp(t);
  const cycle = {};
  cycle.self = cycle;
  const members = [
    undefined,
    Number.NaN,
    Infinity,
    2n ** 64n,
    cycle,
    () => {},
    new Date(),
    new Map(),
    Array(1),
    { toJSON: () => 1 },
    2 ** 53,
    "\ud800",
  ];
  for (const args of [undefined, ...members.map((a) => ({ a }))]) {
    assert.equal((await gate.authorize("read", args)).reason, "ARGUMENTS_INVALID");
  }
  assert.equal(project.records().length, 13);
  await assert.rejects(
    gate.call("sh", { script: "true", a: Number.NaN }),
    /ARGUMENTS_INVALID.*NaN/,
  );
});

test("a call that cannot be recorded does not run, and a moved log is started again", async (t) => {
  const { project, gate } = await setUp(t);
  const read = gate.guard("read", () => "ran");
  assert.equal(await read({}), "ran");
  fs.renameSync(project.path(".toolstamp/audit"), project.path("moved"));
  project.write(".toolstamp/audit", "a file");
  await assert.rejects(read({}), deniedAs("AUDIT_UNAVAILABLE"));
  fs.rmSync(project.path(".toolstamp/audit"));
  assert.equal(await read({}), "ran");
  assert.match(project.ok("audit", "replay"), /2 records/);
});

test("gates and the binary write one log together, and close waits for the calls", async (t) => {
  const { project, gate } = await setUp(t);
  const other = await openGate({ root: project.root, agent: "dev" });
  const calls = Array.from({ length: 10 }, () => [
    gate.guard("read", () => sleep(20))({}),
    other.authorize("read", {}),
    gate.call("sh", { script: "true" }),
  ]);
  await Promise.all([gate.close(), other.close()]);
  assert.match(project.ok("audit", "replay"), /50 records of 30 calls/);
  await Promise.all(calls.flat());
  await assert.rejects(gate.check("read", {}), /closed/);
});

test("call runs the tool through the binary, which records it once", async (t) => {
  const { project, gate } = await setUp(t);
  const { stdout, outcome } = await gate.call("sh", { script: "echo hi; exit 5" });
  assert.deepEqual(
    [stdout, outcome.status, outcome.exit_code, project.records().length],
    ["hi\n", "failed", 5, 2],
  );
  await assert.rejects(gate.call("--help", {}), deniedAs("UNKNOWN_TOOL"));

  const stop = new AbortController();
  const running = gate.call("sh", { script: "sleep 1000" }, { signal: stop.signal });
  await eventually(() => project.records().length === 4);
  stop.abort();
  await assert.rejects(running, { name: "AbortError" });
  assert.equal(project.records().at(-1).status, "cancelled");
});

test("an option that would be passed over is refused", async () => {
  const { root } = Project.create();
  for (const wrong of [{ requireSignedPolicy: "true" }, { require_signed_policy: true }]) {
    await assert.rejects(openGate({ root, agent: "dev", ...wrong }), TypeError);
  }
});

test("call denies and records when the configuration has broken", async (t) => {
  const { project, gate } = await setUp(t);
  project.write(".toolstamp/policy.json", "{");
  await assert.rejects(gate.call("sh", { script: "true" }), deniedAs("CONFIG_INVALID"));
  assert.equal(project.records().length, 1);
});

test("guard neither records a call that was aborted before, nor passes a generator for done", async (t) => {
  const { project, gate } = await setUp(t);
  await assert.rejects(gate.guard("read", () => {})({}, { signal: AbortSignal.abort() }), {
    name: "AbortError",
  });
  await assert.rejects(gate.guard("read", async function* () {})({}), /generator/);
  assert.deepEqual(
    project.records().map((one) => one.reason ?? one.status),
    ["ALLOWED", "failed"],
  );
});

test("a log that is rotated leaves no file open", async (t) => {
  const { project, gate } = await setUp(t);
  const open = [];
  for (let round = 0; round < 5; round++) {
    await Promise.all([gate.authorize("read", {}), gate.guard("read", () => {})({})]);
    fs.rmSync(project.path(".toolstamp/audit"), { recursive: true });
    open.push(fs.readdirSync("/dev/fd").length);
  }
  assert.equal(open.at(-1), open[0]);
});

test("call says how to get a missing binary", async (t) => {
  const { gate } = await setUp(t, { binary: "no-such-binary" });
  await assert.rejects(gate.call("sh", { script: "true" }), /cargo install/);
});

test("an approval works once, whoever races for it", async (t) => {
  const { project, gate } = await setUp(t);
  const [approver, args] = [new Key(), { script: "true" }];
  project.policy({ rules: [{ id: "ask", effect: "approve" }] });
  project.write(".toolstamp/approvers/a.pub", approver.pem);
  const approve = async (...options) => {
    const { approval_request } = await gate.authorize("sh", args);
    project.ok(
      "approve",
      approval_request,
      "--yes",
      "--key",
      approver.save(join(project.home, "a.key")),
      ...options,
    );
  };
  await approve();
  const native = promisify(execFile)(BINARY, [
    "-C",
    project.root,
    "call",
    "sh",
    "--agent=dev",
    "--args",
    JSON.stringify(args),
  ]);
  const racers = await Promise.allSettled([
    native,
    ...Array.from({ length: 5 }, () => gate.guard("sh", () => {})(args)),
  ]);
  assert.equal(racers.filter(({ status }) => status === "fulfilled").length, 1);

  await approve("--out", "carried.json");
  const approval = project.read("carried.json");
  await assert.rejects(gate.call("sh", { script: "false" }, { approval }), /other arguments/);
  assert.equal((await gate.call("sh", args, { approval })).outcome.status, "ok");
  assert.match((await gate.authorize("sh", args, { approval })).detail, /has been used/);
  project.ok("audit", "replay");
});

test("memory is flat over 100,000 calls", () => {
  const project = Project.create();
  project.tool("read", { targets: [{ argument: "/path", type: "path", access: "read" }] });
  const script = `
    import { openGate } from "toolstamp/node";
    const gate = await openGate({ agent: "dev" });
    const read = gate.guard("read", () => "text");
    async function used(calls) {
      for (let n = 0; n < calls; n += 100) {
        const each = (_, at) => at < 10 ? read({ path: "f" + n }) : gate.check(at % 9 ? "read" : "t" + n, { path: "f" + n });
        await Promise.all(Array.from({ length: 100 }, each));
      }
      gc(); await new Promise(setImmediate); gc();
      const { heapUsed, external } = process.memoryUsage();
      return heapUsed + external;
    }
    const before = await used(5000);
    console.log(await used(100000) - before);`;
  const env = { ...process.env, TOOLSTAMP_ROOT: project.root };
  const grown = execFileSync(
    process.execPath,
    ["--expose-gc", "--input-type=module", "-e", script],
    { cwd: REPOSITORY, env },
  );
  assert.ok(Number(grown) < 1 << 20, `grew by ${grown} bytes`);
});
