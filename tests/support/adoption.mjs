// A project that is about to be adopted, a terminal to review it at, and a client for the result.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { BINARY } from "./needs.mjs";
import { Project } from "./project.mjs";

export function tool(name, members) {
  const annotations = { readOnlyHint: name.startsWith("get"), openWorldHint: false };
  const inputSchema = { type: "object" };
  return { name, description: `The ${name} tool.`, inputSchema, annotations, ...members };
}

/** A project with no `.toolstamp/`, whose PATH has the binary. */
export function freshProject() {
  const project = new Project();
  project.env.PATH = [dirname(BINARY), process.env.PATH].join(delimiter);
  return project;
}

/** Installs the little server in the project, and returns its entry for a client's file. */
export function littleServer(project, folder, tools = [tool("get_start")]) {
  const source = fs.readFileSync(join(import.meta.dirname, "little-server.mjs"));
  project.write(`${folder}/main.mjs`, source);
  project.write(`${folder}/tools.json`, tools);
  return { command: "node", args: [`${folder}/main.mjs`] };
}

/** Runs the binary, and returns all that it printed. */
export function exits(project, status, ...args) {
  const ran = project.run(...args);
  assert.equal(ran.status, status, ran.stdout + ran.stderr);
  return ran.stdout + ran.stderr;
}

/** Runs the binary on a real terminal, and types these lines and then an end of input. */
export function atTerminal(project, lines, ...args) {
  const script =
    "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
  const { status, stdout } = spawnSync("python3", ["-c", script, BINARY, ...args], {
    cwd: project.root,
    env: { ...project.env, TERM: "xterm", NO_COLOR: "1" },
    input: `${lines.map((line) => `${line}\n`).join("")}\x04\x04`,
    encoding: "utf8",
    timeout: 300_000,
  });
  return { status, screen: stdout };
}

/** Starts an entry of a client's file as that client would. */
export async function start(t, project, { command, args, env }) {
  const client = new Client({ name: "test", version: "1" });
  const server = { command, args, cwd: project.root, env: { ...project.env, ...env } };
  t.after(() => client.close());
  await client.connect(new StdioClientTransport({ ...server, stderr: "ignore" }));
  const call = (name, args = {}) =>
    client.callTool({ name, arguments: args }, undefined, { timeout: 300_000 });
  return { client, call };
}

/** The text of every file below a folder. */
export function everythingIn(folder) {
  const entries = fs.readdirSync(folder, { recursive: true, withFileTypes: true });
  const files = entries.filter((entry) => entry.isFile());
  return files.map((file) => fs.readFileSync(join(file.parentPath, file.name), "utf8")).join("\n");
}
