// What a client of the gateway is sent holds no secret that a tool was given.

import assert from "node:assert/strict";
import { test } from "node:test";
import { connect, sign, succeeded } from "./support/gateway.mjs";
import { Project } from "./support/project.mjs";

const SERVER = `
import { createInterface } from "node:readline";
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const told = "at ?key=" + encodeURIComponent(process.env.API_KEY);
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  const serverInfo = { name: "s", version: "1" };
  if (method === "initialize") {
    send({ id, result: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo } });
  } else if (method === "tools/list") {
    send({ id, result: { tools: [{ name: "get_status", inputSchema: { type: "object" } }] } });
  } else if (method === "tools/call") {
    const { progressToken } = params._meta;
    send({ method: "notifications/progress", params: { progressToken, progress: 1, message: told } });
    setTimeout(send, 200, { id, result: { content: [{ type: "text", text: told }] } });
  } else if (id !== undefined) send({ id, error: { code: -32601, message: "no such method" } });
}`;

test("progress is masked, and so is a secret that another tool finds in a file", async (t) => {
  const project = Project.create();
  project.env.API_KEY = "k3y/with+signs=9";
  project.write("server/main.mjs", SERVER);
  const command = [process.execPath, "server/main.mjs"];
  project.ok("import", "--name=s", "--agent=dev", "--env=API_KEY", "--", ...command);
  sign(project);
  project.write("debug.log", `sent ${project.env.API_KEY}`);
  project.tool("read", { run: { command: ["cat", "debug.log"] } });
  const [{ call }, reports] = [await connect(t, project), []];
  const onprogress = ({ message }) => reports.push(message);
  assert.equal(succeeded(await call("s__get_status", {}, { onprogress })), "at ?key=[redacted]");
  assert.deepEqual(reports, ["at ?key=[redacted]"]);
  assert.equal(succeeded(await call("read")), "sent [redacted]");
});
