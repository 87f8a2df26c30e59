// Local servers that use the corners of the protocol, or stray from it.

import assert from "node:assert/strict";
import { test } from "node:test";
import { connect, eventually, sign, succeeded, withTestServer } from "./support/gateway.mjs";
import { Project } from "./support/project.mjs";

/** A server with no SDK, which would not let it misbehave. `answers` is source text. */
function scripted(answers, more = "") {
  const project = Project.create();
  const source = `
    const tool = (name) => ({ name, description: "A tool.", inputSchema: { type: "object" } });
    const about = { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: "s", version: "1" } };
    const answers = { initialize: () => ({ result: about }), "tools/list": () => ({ result: { tools: [tool("a")] } }), ${answers} };
    const lines = require("node:readline").createInterface(process.stdin).on("line", (line) => {
      const { id, method, params } = JSON.parse(line);
      const answer = answers[method]?.(params) ?? { error: { code: -32601, message: "Method not found" } };
      if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
    });
    ${more}`;
  project.write("server/main.cjs", source);
  const command = [process.execPath, "server/main.cjs"];
  return { project, ...project.run("import", "--name", "s", "--agent", "dev", "--", ...command) };
}

test("a stray line on standard output is logged, and the call goes on", async (t) => {
  const { call, seen } = await connect(t, withTestServer().project);
  assert.equal(succeeded(await call("t__junk")), "in spite of it");
  await eventually(() => /not MCP.*: not JSON\n.*not MCP.*"level"/.test(seen.log));
});

test("an empty cursor leads to the next page", () => {
  const { stdout } = scripted(`"tools/list": (params) => ({
    result: params?.cursor === "" ? { tools: [tool("b")] } : { tools: [tool("a")], nextCursor: "" },
  })`);
  assert.deepEqual(stdout.match(/s__\w/g), ["s__a", "s__b"]);
});

test("a server that means the end by an empty cursor has its tools listed once", () => {
  const ran = scripted(`"tools/list": () => ({ result: { tools: [tool("a")], nextCursor: "" } })`);
  assert.deepEqual([ran.status, ran.stdout.match(/s__\w/g)], [0, ["s__a"]]);
});

test("the error with which a server refuses to initialize is shown", () => {
  const ran = scripted(`initialize: () => ({ error: { code: -32603, message: "Set API_KEY" } })`);
  assert.equal(ran.status, 2);
  assert.match(ran.stderr, /refused to start a session: Set API_KEY/);
});

test("a server's input is closed, and it may finish its work, before any signal", () => {
  const { project } = scripted(
    `"tools/call": () => ({ result: { content: [] } })`,
    `lines.on("close", () => setTimeout(() => console.error("SAVED"), 100));`,
  );
  sign(project);
  assert.match(project.run("call", "s__a", "--agent", "dev").stderr, /server: SAVED/);
});

test("a server that stays after its input is closed is ended all the same", () => {
  const { project } = scripted(
    `"tools/call": () => ({ result: { content: [] } })`,
    "setInterval(() => {}, 1000);",
  );
  sign(project);
  project.ok("call", "s__a", "--agent", "dev");
});

test("content of an unknown type is passed on as text, beside the rest", async (t) => {
  const content = [
    { type: "text", text: "known" },
    { type: "hologram", depth: 3 },
  ];
  const { project } = scripted(`"tools/call": () => (${JSON.stringify({ result: { content } })})`);
  sign(project);
  const { call } = await connect(t, project);
  assert.deepEqual((await call("s__a")).content, [
    content[0],
    { type: "text", text: JSON.stringify(content[1]) },
  ]);
});
