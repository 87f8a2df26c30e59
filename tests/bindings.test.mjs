// Each part of the package reaches the verifier, and brings its answer back.

import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { createDecider, createVerifier, openAuditLog } from "toolstamp";
import { openGate } from "toolstamp/node";
import { digest, Key, manifest, Project, policy } from "./support/project.mjs";

const SAMPLES = join(import.meta.dirname, "formats/v1");
const read = (path) => fs.readFileSync(join(SAMPLES, path));
const below = (folder) =>
  fs
    .readdirSync(join(SAMPLES, folder), { recursive: true })
    .filter((name) => name.includes("."))
    .map((name) => `${folder}/${name}`);
const open = (paths) => openAuditLog(paths.map((path) => new File([read(path)], path)));
const [trust, approvers] = ["trust", "approvers"].map((name) =>
  below(`toolstamp/${name}`).map(read),
);

test("a log gives one report from its folder and from its evidence file", async () => {
  const folder = await open([
    ...below("toolstamp/audit"),
    ...below("toolstamp/trust"),
    "seal.json",
  ]);
  const evidence = await open(["evidence.jsonl"]);
  const report = folder.report({ trust, approvers });
  assert.deepEqual([report.verdict, report.sealed], ["passed", report.records]);
  assert.deepEqual(evidence.report({ trust, approvers }), report);
  assert.deepEqual([folder.calls.length, folder.calls], [report.calls, evidence.calls]);
  assert.equal(folder.report().verdict, "unconfirmed");
  assert.throws(() => folder.report({ trust: ["junk"] }), /trust\[0\]/);
});

test("a log explains a call, and lists those that another policy would change", async () => {
  const log = await open(["evidence.jsonl"]);
  assert.equal(log.explain(0).call.tool, log.calls[0].tool);
  assert.equal(log.explain(log.calls.length), null);
  // One call spent an approval of version 1, which would not count today.
  const corrected = log.tryPolicy(read("toolstamp/policy.json"));
  assert.deepEqual(
    corrected.map(({ index }) => log.calls[index].replay),
    ["corrected"],
  );
  const changed = log.tryPolicy(policy({ rules: [] }));
  assert.deepEqual(
    changed.map(({ index }) => log.calls[index]),
    log.calls.filter(({ decision }) => decision !== "deny"),
  );
});

test("a decider asks its host about links and files, and neither confines nor approves", async () => {
  const key = new Key();
  const signed = (name, members) => key.sign(manifest(name, members));
  const options = {
    trust: [key.pem],
    policy: policy({
      confinement: "required",
      rules: [
        { id: "all", effect: "allow" },
        { id: "ask", effect: "approve", tools: ["ask"] },
      ],
    }),
    scope: key.sign({ kind: "toolstamp/scope/v1", allow: [{ path: ".", access: "read" }] }),
    manifests: {
      ask: signed("ask"),
      read: signed("read", { targets: [{ argument: "/path", type: "path", access: "read" }] }),
      run: signed("run", { run: { command: ["true"], pins: { a: digest("a") } } }),
    },
    readLink(path) {
      if (path === "/project/hidden") throw new Error("MARKER");
      return path === "/project/link" ? "/elsewhere" : undefined;
    },
    fileDigest: () => digest("a"),
  };
  const decider = await createDecider(options);
  const check = (tool, path, time) =>
    decider.check({ tool, agent: "dev", arguments: { path }, time });
  assert.deepEqual(
    [check("read", "a"), check("read", "link"), check("run", ""), check("ask", "")].map(
      ({ reason }) => reason,
    ),
    ["ALLOWED", "OUT_OF_SCOPE", "CONFINEMENT_UNAVAILABLE", "APPROVAL_REQUIRED"],
  );
  assert.match(check("read", "hidden").detail, /MARKER/);
  assert.throws(() => check("read", "a", new Date(Number.NaN)), /between the years/);
  assert.deepEqual([decider.tools("dev")[0].name, decider.tools("other")], ["ask", []]);
});

test("a key among a log's files lets its seal be checked, and other files are no log", async () => {
  const codes = async (...keys) => {
    const log = await openAuditLog([new File([read("seal.json")], "seal.json"), ...keys]);
    return log.report().seals.map(({ code }) => code);
  };
  const keys = trust.map((key, at) => new File([key], `${at}.pub`));
  assert.deepEqual(
    [await codes(), await codes(...keys)],
    [["UNKNOWN_SIGNER"], ["PROVENANCE_VALID"]],
  );
  await assert.rejects(openAuditLog([new File(["words"], "notes.txt")]), /no audit log/);
  const verifier = await createVerifier({ trust });
  assert.equal(verifier.verify(read("seal.json")).code, "PROVENANCE_VALID");
});

test("a gate cannot confine a handler, and records the digest of its canonical result", async () => {
  const project = Project.create();
  project.policy({ confinement: "required", rules: [{ id: "all", effect: "allow" }] });
  project.tool("run", { run: { command: ["true"] } });
  project.tool("plain", {});
  const gate = await openGate({ root: project.root, agent: "dev" });
  assert.equal((await gate.check("run", {})).reason, "CONFINEMENT_UNAVAILABLE");
  await gate.guard("plain", () => ({ b: 1, a: 2 }))({});
  await gate.close();
  assert.equal(project.records().at(-1).output, project.keyedDigest('{"a":2,"b":1}'));
});
