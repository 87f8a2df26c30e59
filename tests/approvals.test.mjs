// Whose an approval is, who may give it, and what it and the log tell of the arguments.

import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import canonicalize from "canonicalize";
import { openGate } from "toolstamp/node";
import { digest, jsonLines, Key, Project } from "./support/project.mjs";
import { reason, sh } from "./support/state.mjs";
import { clientOf, issue, serveHttp } from "./support/team.mjs";

const CODE = '{"code":481516}';

function asking(names, effect = "approve") {
  const project = Project.create();
  project.policy({ rules: [{ id: "r", effect }] });
  project.tool("t", { run: { command: ["echo", "274"] } });
  const keys = Object.fromEntries(names.map((name) => [name, new Key()]));
  for (const [name, key] of Object.entries(keys)) {
    project.write(`.toolstamp/approvers/${name}.pub`, key.pem);
    key.save(join(project.home, name));
  }
  return Object.assign(project, { keys });
}

const as = (person, conversation) => [
  ...(person ? ["--principal", person] : []),
  ...(conversation ? ["--conversation", conversation] : []),
];
const call = (project, ...flags) => reason(project, "t", "--args", CODE, ...flags);
const request = (project, ...flags) =>
  JSON.parse(project.run("call", "t", "--agent", "dev", "--json", "--args", CODE, ...flags).stdout)
    .approval_request;
const approve = (project, name, ...more) =>
  project.run("approve", "--yes", "--key", join(project.home, name), ...more);
const answerTo = (file) => file.replace(".request.", ".approval.");

test("only the person and the conversation that the approver saw can spend it", async () => {
  const project = asking(["dana"]);
  const asked = request(project, ...as("ana", "one"));
  assert.notEqual(request(project, ...as("eve", "one")), asked);
  assert.match(approve(project, "dana", asked).stdout, /for +ana\nin +one\n/);
  for (const other of [as("eve", "one"), as("ana", "two"), as("ana"), as(null, "one"), []]) {
    assert.equal(call(project, ...other), "APPROVAL_REQUIRED", other.join());
    assert.equal(call(project, ...other, "--approval", answerTo(asked)), "APPROVAL_REQUIRED");
  }
  const gate = await openGate({ agent: "dev", root: project.root });
  const own = await gate.conversation("one", { principal: "ana" }).authorize("t", JSON.parse(CODE));
  await gate.close();
  assert.equal(own.reason, "ALLOWED");
  project.ok("audit", "replay");

  const chain = fs.readdirSync(project.path(".toolstamp/audit")).find((name) => /^node/.test(name));
  project.edit(`.toolstamp/audit/${chain}`, '"principal":"ana"', '"principal":"eve"');
  assert.match(sh(project, "toolstamp audit replay", 1), /1 disagree/);
});

test("a record cannot borrow an approver's name for a call that needed none", () => {
  const project = asking(["dana"]);
  approve(project, "dana", request(project));
  assert.equal(call(project), "ALLOWED");
  const { approval } = project.records()[1];
  fs.rmSync(project.path(".toolstamp/audit/cli-1.jsonl"));
  project.policy({ rules: [{ id: "r", effect: "allow" }] });
  assert.equal(reason(project, "t"), "ALLOWED");
  const [record] = project.records();
  project.write(".toolstamp/audit/cli-1.jsonl", `${canonicalize({ ...record, approval })}\n`);
  for (const command of ["show", "verify", "replay"]) {
    assert.match(sh(project, `toolstamp audit ${command}`, 1), /approval that does not count/);
  }
});

test("a refusal stops only the person who was refused", () => {
  const project = asking(["dana"]);
  approve(project, "dana", "--refuse", request(project, ...as("eve")));
  assert.equal(call(project, ...as("eve")), "APPROVAL_REFUSED");
  assert.equal(call(project, ...as("ana")), "APPROVAL_REQUIRED");
});

test("nobody approves their own request while there is a second person", () => {
  for (const [name, person] of [
    ["ana", "ana"],
    ["Ana+laptop", "ana@example.test"],
    ["ana@example.test", "ana"],
  ]) {
    const project = asking([name, "anabel"]);
    const asked = request(project, ...as(person));
    assert.match(approve(project, name, asked).stderr, /needs a second person/);
    // The request is not signed, so the gate cannot leave this to `approve`.
    project.write(asked, { ...JSON.parse(project.read(asked)), own_keys: [] });
    assert.equal(approve(project, name, asked).status, 0);
    assert.equal(call(project, ...as(person)), "APPROVAL_REQUIRED");
    assert.equal(approve(project, "anabel", asked).status, 0);
    assert.equal(call(project, ...as(person)), "ALLOWED");
    project.ok("audit", "replay");
  }
});

test("one's own key is enough when working alone, for an ask rule, and for an agent's own call", () => {
  for (const [project, person] of [
    [asking(["ana"]), "ana"],
    [asking(["ana", "dana"], "ask"), "ana"],
    [asking(["ana", "dana"]), null],
  ]) {
    assert.equal(approve(project, "ana", request(project, ...as(person))).status, 0);
    assert.equal(call(project, ...as(person)), "ALLOWED");
  }
});

test("at a team's gateway, even the only approver needs a second person", async (t) => {
  const project = asking(["ana"]);
  const { url } = await serveHttp(t, project);
  const [ana, ben] = await Promise.all(
    ["ana", "ben"].map((person) => clientOf(t, "modern", { url, token: issue(project, person) })),
  );
  const runs = async (client) => !(await client.call("t")).isError;
  assert.equal(await runs(ben), false);
  assert.equal(approve(project, "ana").status, 0);
  assert.deepEqual([await runs(ana), await runs(ben)], [false, true]);
  assert.match(approve(project, "ana").stderr, /needs a second person/);
});

test("the suggested command finds the project from anywhere, also in a checkout", () => {
  const project = asking(["dana"]);
  const [, command] = sh(project, "git init -q; toolstamp call t --agent dev", 4).split("`");
  assert.match(sh(project, `cd /; ${command} --yes --key ~/dana`), /PROVENANCE_VALID/);
  assert.equal(reason(project, "t"), "ALLOWED");
});

test("an approval stays spent when its marker is cleared away", () => {
  const project = asking(["dana"]);
  approve(project, "dana", request(project));
  assert.equal(call(project), "ALLOWED");
  fs.rmSync(project.path(".toolstamp/approvals/used"), { recursive: true });
  assert.equal(call(project), "APPROVAL_REQUIRED");
});

test("one of version 1 counts nowhere, and an edited request approves nothing else", () => {
  const project = asking(["dana"]);
  const asked = request(project);
  approve(project, "dana", asked);
  const { project: _, targets: __, ...terms } = JSON.parse(project.read(answerTo(asked)));
  const first = { ...terms, kind: "toolstamp/approval/v1", arguments: digest(CODE) };
  project.write(answerTo(asked), project.keys.dana.sign(first));
  assert.match(sh(project, `toolstamp call t --agent dev --args '${CODE}'`, 4), /version 1/);
  project.edit(asked, "481516", "1");
  approve(project, "dana", asked);
  assert.equal(call(project), "APPROVAL_REQUIRED");
});

test("evidence holds no digest that a guess can be tried on, and the state's owner can try one", () => {
  const project = asking(["dana"]);
  approve(project, "dana", request(project));
  assert.equal(call(project), "ALLOWED");
  assert.equal(reason(project, "t", "--args", "{481516"), "ARGUMENTS_INVALID");
  sh(project, "toolstamp audit export --out ~/evidence; toolstamp audit replay ~/evidence");
  const unpacked = jsonLines(project.read("../home/evidence")).map((line) =>
    line[0] === "document" ? Buffer.from(line[2], "base64").toString() : JSON.stringify(line),
  );
  const [keyFile] = fs.readdirSync(project.path(".toolstamp/digest-keys"));
  const key = project.read(`.toolstamp/digest-keys/${keyFile}`).trim();
  for (const hidden of [...[CODE, "274\n", "{481516"].map(digest), key]) {
    assert.equal(unpacked.join().includes(hidden), false);
  }
  const [, allowed, outcome] = project.records();
  assert.equal(allowed.arguments, project.keyedDigest(CODE));
  assert.equal(outcome.output, project.keyedDigest("274\n"));

  const confirm = (flags, status) => sh(project, `toolstamp audit confirm --json ${flags}`, status);
  assert.equal(jsonLines(confirm(`--args '{ "code": 481516.0 }' ~/evidence`)).length, 2);
  assert.match(confirm(`--args '{"code": 481517}'`, 1), /No recorded call matches/);
  project.write("right", "274\n");
  project.write("wrong", "275\n");
  assert.equal(jsonLines(confirm(`--args '${CODE}' --output right`)).length, 1);
  confirm("--output wrong", 1);
  const auditor = asking([]);
  call(auditor);
  const elsewhere = `toolstamp audit confirm --args '${CODE}' ${project.home}/evidence`;
  assert.match(sh(auditor, elsewhere, 2), /another state's key/);
  assert.notEqual(auditor.records()[0].arguments, allowed.arguments);
});
