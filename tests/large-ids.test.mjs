// A 64-bit id reaches the tool, comes back and is digested digit for digit, by every way in.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { openGate } from "toolstamp/node";
import { BINARY } from "./support/needs.mjs";
import { ID, withPlainServer } from "./support/plain-server.mjs";
import { digest, Key } from "./support/project.mjs";

const ARGUMENTS = `{"id":${ID}}`;

function setUp() {
  const project = withPlainServer(
    '[{"name":"echo","inputSchema":{"type":"object","properties":{"id":{"maximum":9223372036854775807}}}}]',
  );
  project.tool("cat", { output_schema: { type: "object" }, run: { command: ["cat"] } });
  project.tool("word", { run: { command: ["echo", "{id}"] } });
  project.tool("own", {});
  return project;
}

function assertDigests(project, count) {
  const decisions = project.records().filter(({ reason }) => reason === "ALLOWED");
  assert.deepEqual(
    decisions.map((record) => record.arguments),
    Array(count).fill(project.keyedDigest(ARGUMENTS)),
  );
  project.ok("audit", "replay");
}

test("on the command line", () => {
  const project = setUp();
  const call = (tool) => project.ok("call", tool, "--agent", "dev", "--args", ARGUMENTS).trim();
  assert.deepEqual(["word", "cat", "p__echo"].map(call), [`${ID}`, ARGUMENTS, ARGUMENTS]);
  assertDigests(project, 3);
  const tests = `[{"agent": "dev", "tool": "cat", "arguments": ${ARGUMENTS}, "reason": "ALLOWED"}]`;
  project.write(".toolstamp/tests.json", `{"kind": "toolstamp/tests/v1", "tests": ${tests}}`);
  project.ok("test");
});

test("a served definition that holds one keeps the digest of plain RFC 8785", () => {
  const { run } = JSON.parse(setUp().read(".toolstamp/manifests/p__echo.json"));
  const plain =
    '{"inputSchema":{"properties":{"id":{"maximum":9223372036854776000}},"type":"object"},"name":"echo"}';
  assert.equal(run.mcp.definition, digest(plain));
});

test("through the gateway", async (t) => {
  const project = setUp();
  const gateway = spawn(BINARY, ["serve", "--agent", "dev"], {
    cwd: project.root,
    env: project.env,
  });
  t.after(() => gateway.kill());
  const lines = createInterface(gateway.stdout)[Symbol.asyncIterator]();
  const ask = async (method, params) => {
    gateway.stdin.write(`{"jsonrpc":"2.0","id":1,"method":"${method}","params":${params}}\n`);
    return (await lines.next()).value;
  };
  await ask(
    "initialize",
    '{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}',
  );
  gateway.stdin.write('{"jsonrpc":"2.0","method":"notifications/initialized"}\n');
  for (const tool of ["cat", "p__echo"]) {
    const answer = await ask("tools/call", `{"name":"${tool}","arguments":${ARGUMENTS}}`);
    assert.ok(answer.includes(`"structuredContent":${ARGUMENTS}`), answer);
  }
  assertDigests(project, 2);
});

test("in Node, as a BigInt", async () => {
  const project = setUp();
  const gate = await openGate({ root: project.root, agent: "dev", binary: BINARY });
  const own = gate.guard("own", (args, { resolved }) => ({ ...args, ...resolved, ratio: 1e30 }));
  assert.deepEqual(await own({ id: ID }), { id: ID, ratio: 1e30 });
  assert.equal(project.records().at(-1).output, project.keyedDigest(`{"id":${ID},"ratio":1e+30}`));
  assert.deepEqual((await gate.call("p__echo", { id: ID })).result.structuredContent, { id: ID });
  const text = `"${ID}\\", ${ID}`;
  assert.deepEqual(
    await gate.guard("own", (args) => args)({ text, ids: [-ID, 1n, 0.1234567890123456] }),
    { text, ids: [-ID, 1, 0.1234567890123456] },
  );
  assert.match(
    (await gate.check("own", { id: Number(ID) })).detail,
    /"id" is a number beyond 2\^53/,
  );
  await gate.close();
});

test("an approval is for one id, not for its neighbour", () => {
  const [project, approver] = [setUp(), new Key()];
  project.write(".toolstamp/approvers/a.pub", approver.pem);
  project.policy({ rules: [{ id: "ask", effect: "approve" }] });
  const call = (id) =>
    project.run("call", "word", "--agent", "dev", "--json", "--args", `{"id":${id}}`);
  const request = JSON.parse(call(ID).stdout).approval_request;
  const shown = project.run(
    "approve",
    "--yes",
    "--key",
    approver.save(`${project.home}/b.key`),
    request,
  );
  assert.ok(`${shown.stdout}${shown.stderr}`.includes(`${ID}`), shown.stderr);
  assert.equal(JSON.parse(call(ID - 1n).stdout).reason, "APPROVAL_REQUIRED");
  assert.equal(JSON.parse(call(ID).stdout).stdout, `${ID}\n`);
});
