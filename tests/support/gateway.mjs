// A project with imported servers, and official clients of both generations for its gateway.

import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Client as ModernClient } from "@modelcontextprotocol/client";
import { StdioClientTransport as ModernTransport } from "@modelcontextprotocol/client/stdio";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { buildSync } from "esbuild";
import { BINARY } from "./needs.mjs";
import { Project } from "./project.mjs";

const [{ text: SERVER }] = buildSync({
  entryPoints: [join(import.meta.dirname, "server.mjs")],
  bundle: true,
  platform: "node",
  format: "esm",
  write: false,
}).outputFiles;

export function importServer(project, name, ...command) {
  const printed = project.ok("import", "--name", name, "--agent", "dev", "--", ...command);
  sign(project);
  return printed;
}

export function sign(project) {
  project.ok(
    "sign",
    "--yes",
    "--key",
    project.key.save(join(project.home, "a.key")),
    ".toolstamp/manifests",
  );
}

/** A project with the test server imported as `t`. Its files are in `server/`. */
export function withTestServer(settings = {}, ...era) {
  const project = Project.create();
  const set = (value) => {
    fs.renameSync(project.write("server/next.json", value), project.path("server/settings.json"));
  };
  set(settings);
  project.write("server/main.mjs", SERVER);
  const command = [process.execPath, "server/main.mjs", "server/settings.json", ...era];
  importServer(project, "t", ...command);
  return { project, set, command };
}

/** Connects a client, and closes it when the test ends. */
export async function connect(t, project, era = "legacy") {
  const seen = { log: "", listChanges: 0 };
  const onChanged = () => seen.listChanges++;
  const options = { listChanged: { tools: { onChanged, autoRefresh: false, debounceMs: 0 } } };
  const server = {
    command: BINARY,
    args: ["serve", "--agent", "dev"],
    cwd: project.root,
    env: project.env,
    stderr: "pipe",
  };
  const about = { name: "test", version: "1" };
  const versionNegotiation = { mode: { pin: "2026-07-28" } };
  const [client, transport] =
    era === "legacy"
      ? [new Client(about, options), new StdioClientTransport(server)]
      : [new ModernClient(about, { ...options, versionNegotiation }), new ModernTransport(server)];
  transport.stderr.on("data", (text) => {
    seen.log += text;
  });
  t.after(() => client.close());
  await client.connect(transport);
  const call = (name, args = {}, more = undefined) =>
    client.callTool({ name, arguments: args }, ...(era === "legacy" ? [undefined, more] : [more]));
  const names = async () => (await client.listTools()).tools.map(({ name }) => name);
  return { client, transport, seen, call, names };
}

export function succeeded(result) {
  assert.ok(!result.isError, JSON.stringify(result));
  return result.content[0].text;
}

export function failed(result, pattern) {
  assert.equal(result.isError, true, JSON.stringify(result));
  assert.match(result.content[0].text, pattern);
}

export async function eventually(holds) {
  for (let tries = 0; tries < 1500; tries++) {
    if (await holds()) return;
    await sleep(20);
  }
  assert.fail(`it never happened: ${holds}`);
}
