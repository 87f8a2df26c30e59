// Today's code opens what the release stores. The release itself writes every file, on each run.

import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { before, describe, test } from "node:test";
import { Project } from "./support/project.mjs";
import { departures, needsRelease, release, today } from "./support/release.mjs";

const SERVER = join(
  import.meta.dirname,
  "../node_modules/@modelcontextprotocol/server-filesystem/dist/index.js",
);
const remove = (name) =>
  `toolstamp call delete_file --agent assistant --args '{"path": "notes/${name}"}'`;
const read = (name) => `toolstamp call read_file --agent assistant --args '{"path": "${name}"}'`;

describe("what the release stored", needsRelease, () => {
  const project = new Project();
  const requests = {};
  const file = (path) => new File([fs.readFileSync(project.path(path))], path);
  const gateOf = async (version) =>
    (await version.import("./node")).openGate({ root: project.root, agent: "assistant" });

  before(async () => {
    fs.cpSync(join(release.folder, "examples/project"), project.root, { recursive: true });
    release.exits(
      0,
      project,
      `toolstamp keygen --out ~/signer.key; toolstamp keygen --out ~/approver.key
       toolstamp trust add ~/signer.pub; mkdir .toolstamp/approvers; cp ~/approver.pub .toolstamp/approvers
       toolstamp import --name fs --agent assistant -- ${process.execPath} ${fs.realpathSync(SERVER)} notes
       toolstamp sign --key ~/signer.key .toolstamp/manifests .toolstamp/scope.json .toolstamp/policy.json
       ln -s plan.txt notes/link; ${read("notes/link")}
       toolstamp call fs__read_text_file --agent assistant --args '{"path": "notes/plan.txt"}'`,
    );
    for (const denied of [read("secrets/token.txt"), "toolstamp call none --agent assistant"]) {
      release.exits(1, project, denied);
    }
    release.exits(3, project, read("absent.txt"));

    // Each host leaves a request that is pending, one that is approved, and one that is spent.
    const gate = await gateOf(release);
    for (const state of ["pending", "approved", "spent"]) {
      const byNode = await gate.authorize("delete_file", { path: `notes/node-${state}` });
      const byBinary = JSON.parse(
        release.run(project, `${remove(`binary-${state}`)} --json`).stdout,
      );
      for (const [host, { approval_request }] of [
        ["node", byNode],
        ["binary", byBinary],
      ]) {
        project.write(`notes/${host}-${state}`, "");
        requests[`${host}-${state}`] = approval_request;
        if (state === "pending") continue;
        release.exits(
          0,
          project,
          `toolstamp approve --yes --expires-in 2h --key ~/approver.key ${approval_request}`,
        );
      }
    }
    release.exits(0, project, remove("binary-spent"));
    await gate.guard("delete_file", () => "done")({ path: "notes/node-spent" });
    await gate.authorize("read_file", { path: 1 });
    await gate.close();
    release.exits(
      0,
      project,
      `toolstamp audit seal --key ~/signer.key --out ~/seal.json; cp -R .toolstamp/audit ~/audit
       toolstamp audit export --seal ~/seal.json --out ~/evidence.jsonl`,
    );
  });

  test("its signatures verify, and its key finds nothing to sign again", async () => {
    today.exits(0, project, "toolstamp verify --require-signed-policy; toolstamp test");
    const signing = today.exits(
      0,
      project,
      "toolstamp sign --key ~/signer.key .toolstamp/manifests",
    );
    assert.match(signing, /^(unchanged .*\n){20,}$/);
    const { createVerifier } = await today.import(".");
    const verifier = await createVerifier({ trust: [project.read("../home/signer.pub")] });
    assert.equal(verifier.verify(project.read(".toolstamp/scope.json")).code, "PROVENANCE_VALID");
  });

  test("a project that it began works, and takes today's signatures", () => {
    const fresh = new Project();
    release.exits(0, fresh, "toolstamp init --key ~/me.key");
    today.exits(
      0,
      fresh,
      "toolstamp verify; toolstamp test; toolstamp sign --key ~/me.key .toolstamp/policy.json",
    );
    release.exits(0, fresh, "toolstamp verify --require-signed-policy");
  });

  test("its log and its evidence replay under its seal, with its own results", () => {
    for (const log of ["~/audit", "~/evidence.jsonl"]) {
      for (const command of ["replay --seal ~/seal.json", "show"]) {
        const [then, now] = [release, today].map((version) =>
          version
            .exits(0, project, `toolstamp audit ${command} --json ${log}`)
            .trim()
            .split("\n")
            .map((line) => JSON.parse(line)),
        );
        assert.deepEqual(departures(then, now), []);
      }
    }
    const report = JSON.parse(
      today.exits(0, project, "toolstamp audit replay --json ~/evidence.jsonl"),
    );
    assert.deepEqual(
      [report.replay.agrees, report.sealed, report.chains.length],
      [14, report.records, 2],
    );
  });

  test("the package reads that log and that evidence as the release's package does", async () => {
    const folder = fs.readdirSync(project.path("../home/audit"), { recursive: true });
    const stored = folder.filter((name) => name.includes(".")).map((name) => `audit/${name}`);
    const [trust, approvers] = ["signer", "approver"].map((name) => [
      project.read(`../home/${name}.pub`),
    ]);
    for (const names of [[...stored, "seal.json"], ["evidence.jsonl"]]) {
      const each = [release, today].map(async (version) => {
        const log = await (await version.import(".")).openAuditLog(
          names.map((name) => file(`../home/${name}`)),
        );
        const tried = log.tryPolicy(
          project.read(".toolstamp/policy.json").replace('"allow"', '"deny"'),
        );
        // Later versions may list more checks.
        const explained = log.calls.map((_, at) => ({ ...log.explain(at), steps: [] }));
        return { calls: log.calls, report: log.report({ trust, approvers }), tried, explained };
      });
      const [then, now] = await Promise.all(each);
      assert.deepEqual(departures(then, now), []);
      assert.equal(now.report.verdict, "passed");
    }
  });

  test("its requests can be approved, its approvals work once, and spent ones stay spent", async () => {
    const gate = await gateOf(today);
    // Each host is given what the other one asked for.
    const call = async (name) =>
      name.startsWith("node")
        ? JSON.parse(today.run(project, `${remove(name)} --json`).stdout).reason
        : (await gate.authorize("delete_file", { path: `notes/${name}` })).reason;
    for (const [name, request] of Object.entries(requests)) {
      if (name.endsWith("pending")) {
        today.exits(0, project, `toolstamp approve --yes --key ~/approver.key ${request}`);
      }
      if (!name.endsWith("spent")) assert.equal(await call(name), "ALLOWED", name);
      assert.equal(await call(name), "APPROVAL_REQUIRED", name);
    }
    await gate.close();
  });

  test("the server that it imported still runs, and its log can be extended and sealed again", () => {
    const call = `toolstamp call fs__read_text_file --agent assistant --args '{"path": "notes/plan.txt"}'`;
    assert.ok(today.exits(0, project, call).includes(project.read("notes/plan.txt")));
    const replayed = today.exits(
      0,
      project,
      `toolstamp audit seal --key ~/signer.key --seal ~/seal.json --out ~/later.json
       toolstamp audit replay --seal ~/seal.json --seal ~/later.json`,
    );
    assert.match(replayed, / 0 unsealed/);
  });
});
