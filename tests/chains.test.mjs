// Which chain a Node gate writes to, and how Node reads one that has been archived.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { openAuditLog } from "toolstamp";
import { openGate } from "toolstamp/node";
import { REPOSITORY } from "./support/needs.mjs";
import { Project } from "./support/project.mjs";
import { AUDIT, seal, withGate } from "./support/viewer.mjs";

const chains = (project) =>
  fs.readdirSync(project.path(AUDIT)).filter((name) => /\.jsonl$/.test(name));
const report = (project) => JSON.parse(project.ok("audit", "replay", "--json"));
const callOnce = (project) => withGate(project, (gate) => gate.authorize("a", {}));

/** A process that has made a call, and makes one more for each line that it is given. */
async function writer(t, project) {
  const script = `
    import { createInterface } from "node:readline";
    import { openGate } from "toolstamp/node";
    const gate = await openGate({ root: process.argv[1], agent: "dev" });
    const call = () => gate.authorize("a", {}).then(() => console.log());
    await call();
    for await (const _ of createInterface(process.stdin)) await call();`;
  const options = { cwd: REPOSITORY, stdio: ["pipe", "pipe", "inherit"] };
  const child = spawn(
    process.execPath,
    ["--input-type=module", "-e", script, project.root],
    options,
  );
  t.after(() => child.kill());
  await once(child.stdout, "data");
  return child;
}

test("a gate that restarts goes on in its chain, also after it was killed", async (t) => {
  const project = Project.create();
  await callOnce(project);
  const killed = await writer(t, project);
  killed.kill("SIGKILL");
  await once(killed, "exit");
  await callOnce(project);
  assert.deepEqual([chains(project).length, report(project).records], [1, 3]);
});

test("gates that start at once never share a chain", async (t) => {
  const project = Project.create();
  await callOnce(project);
  const writers = await Promise.all([1, 2, 3].map(() => writer(t, project)));
  const own = await openGate({ root: project.root, agent: "dev" });
  await own.authorize("a", {});
  await callOnce(project);
  for (const child of writers) child.stdin.end("\n".repeat(10));
  await Promise.all([...writers.map((child) => once(child, "exit")), own.close()]);
  const lengths = report(project).chains.map(({ records }) => records);
  assert.deepEqual(lengths.sort(), [1, 1, 11, 11, 12]);
});

test("a chain that is torn or gone is passed over", async () => {
  const project = Project.create();
  await callOnce(project);
  fs.rmSync(join(project.path(AUDIT), chains(project)[0]));
  await callOnce(project);
  fs.appendFileSync(join(project.path(AUDIT), chains(project)[0]), '{"agent');
  await callOnce(project);
  await callOnce(project);
  const lengths = report(project).chains.map(({ records }) => records);
  assert.deepEqual(lengths.sort(), [1, 2]);
});

test("a gate's chain is archived once it has let go, and is still read", async () => {
  const project = Project.create();
  await withGate(project, async (gate) => {
    await gate.authorize("a", {});
    assert.match(project.ok("audit", "archive", "--seal", seal(project)), /archived 0/);
  });
  assert.match(project.ok("audit", "archive", "--seal", "seal.json"), /archived 1/);
  await callOnce(project);
  const names = fs.readdirSync(project.path(AUDIT), { recursive: true });
  const paths = names.map((name) => join(project.path(AUDIT), name));
  const files = [...paths.filter((path) => fs.statSync(path).isFile()), project.path("seal.json")];
  const log = await openAuditLog(files.map((path) => new File([fs.readFileSync(path)], path)));
  const { verdict, records, sealed } = log.report({ trust: [project.key.pem] });
  assert.deepEqual([verdict, records, sealed], ["passed", 2, 1]);
});
