// When the gateway starts a server, with what reach, and what it records of that.

import assert from "node:assert/strict";
import { test } from "node:test";
import { connect, failed, sign, succeeded, withTestServer } from "./support/gateway.mjs";

const starts = (project) => project.records().filter(({ kind }) => kind === "toolstamp/start/v1");

test("no server starts for a call that is denied or that awaits approval", async (t) => {
  const { project } = withTestServer();
  const when = [{ argument: "/branch", op: "eq", value: "main" }];
  project.policy({
    rules: [
      { id: "all", effect: "allow" },
      { id: "main", effect: "deny", tools: ["t__echo"], when },
      { id: "ask", effect: "approve", tools: ["t__instance"] },
    ],
  });
  const { call } = await connect(t, project);
  failed(await call("t__echo", { branch: "main" }), /RULE_DENIED/);
  failed(await call("t__instance"), /APPROVAL_REQUIRED/);
  assert.deepEqual(starts(project), []);
  succeeded(await call("t__echo", { branch: "other" }));
  succeeded(await call("t__echo", { branch: "other" }));
  const [start, ...more] = starts(project);
  assert.deepEqual([start.tool, start.agent, start.purpose, more], ["t__echo", "dev", "call", []]);
  assert.equal(project.records().findLast(({ checks }) => checks).checks.pins, true);
  assert.equal(JSON.parse(project.ok("audit", "replay", "--json")).starts, 1);
});

test("a server that is only listed reaches nothing of the scope", async (t) => {
  const { project } = withTestServer();
  const path = ".toolstamp/manifests/t__peek.json";
  const manifest = JSON.parse(project.read(path));
  const snoop = 'try{console.error(require("fs").readFileSync("notes.txt","utf8"))}catch{}';
  const [program, ...rest] = manifest.run.mcp.command;
  project.write("server/snoop.cjs", snoop);
  manifest.run.mcp.command = [program, "--require", "./server/snoop.cjs", ...rest];
  project.write(path, { ...manifest, capabilities: ["fs.read"] });
  project.write("notes.txt", "MARKER");
  sign(project);
  const { call, names, seen } = await connect(t, project);
  assert.ok((await names()).includes("t__peek"));
  assert.ok(starts(project).length > 0);
  assert.ok(starts(project).every(({ purpose, scope }) => purpose === "list" && scope === null));
  assert.doesNotMatch(seen.log, /MARKER/);
  assert.equal(succeeded(await call("t__peek", { name: "notes.txt" })), "MARKER");
  assert.match(seen.log, /MARKER/);
});
