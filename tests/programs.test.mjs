// Real programs, and real servers as they are drafted, run confined.

import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { openGate } from "toolstamp/node";
import { call, draft, executable, needsPrograms, putFirstOnPath } from "./support/clone.mjs";
import {
  connect,
  eventually,
  importServer,
  succeeded,
  withTestServer,
} from "./support/gateway.mjs";
import { BINARY, needs, REPOSITORY, which } from "./support/needs.mjs";
import { Project } from "./support/project.mjs";

const LINUX = needs(process.platform === "linux", "Linux");
const PREFIX = ["-c", "import sys; print(sys.prefix)"];

function run(project, ...command) {
  project.tool("run", { capabilities: [], run: { command } });
  return call(project, "run").trim();
}

function createEnvironment(folder) {
  execFileSync("python3", ["-m", "venv", "--without-pip", folder]);
  return folder;
}

test("a shim of pyenv runs the Python that pyenv selects", needsPrograms("python3"), () => {
  const project = Project.create();
  const pyenv = join(project.home, ".pyenv");
  const version = (name) => createEnvironment(join(pyenv, "versions", name));
  const [older, newer, other] = ["3.50.2", "3.50.10", "3.51.0"].map(version);
  project.write(join(pyenv, "version"), "3.51.0\n");
  putFirstOnPath(project, dirname(executable(join(pyenv, "shims/python3"), "#!/bin/sh\nexit 127")));
  executable(project.path("script"), `#!/usr/bin/env python3\n${PREFIX[1]}`);

  assert.equal(run(project, "python3", ...PREFIX), other);
  project.write(".python-version", "# ours\r\n3.50\r\n");
  assert.equal(run(project, "./script"), newer);
  project.env.PYENV_VERSION = "3.50.2";
  assert.equal(run(project, "sh", "-c", `python3 -c '${PREFIX[1]}'`), older);
  project.env.PYENV_VERSION = "3.52";
  project.tool("run", { run: { command: ["python3", "-V"] } });
  assert.match(project.run("call", "run", "--agent=dev").stderr, /"3.52", which is not installed/);
});

test("a virtual environment finds its packages and its Python", needsPrograms("python3"), () => {
  const project = Project.create();
  const environment = createEnvironment(project.path(".venv"));
  const [version] = fs.readdirSync(join(environment, "lib"));
  project.write(`.venv/lib/${version}/site-packages/mine.py`, "import sqlite3; print('mine')");
  assert.equal(run(project, ".venv/bin/python", "-c", "import mine"), "mine");
});

test("uv runs a project's environment", needsPrograms("python3", "uv"), () => {
  const project = Project.create();
  const environment = createEnvironment(project.path(".venv"));
  assert.equal(run(project, "uv", "run", "--no-project", "python", ...PREFIX), environment);
});

test("a Node of nvm's runs, and the rest of the home folder stays hidden", LINUX, () => {
  const project = Project.create();
  const node = join(project.home, ".nvm/versions/node/v99/bin/node");
  project.write(join(node, "../../lib/node_modules/a.js"), "");
  executable(
    node,
    `#!/bin/sh\ncd "\${0%/bin/node}" && ls lib/node_modules; cat ~/.npmrc ../../../../.npmrc; true`,
  );
  project.write(join(project.home, ".npmrc"), "token");
  executable(project.path("script"), "#!/usr/bin/env node\n");
  putFirstOnPath(project, dirname(node));
  assert.equal(run(project, "./script"), "a.js");
  project.env.PATH = process.env.PATH;
  assert.equal(run(project, "node", "-p", "process.execPath"), process.execPath);
});

test("cargo builds and runs a crate", needsPrograms("cargo"), () => {
  const project = Project.create();
  const { HOME, RUSTUP_HOME = join(HOME, ".rustup"), RUSTUP_TOOLCHAIN } = process.env;
  Object.assign(project.env, { RUSTUP_HOME, RUSTUP_TOOLCHAIN });
  project.write("Cargo.toml", '[package]\nname = "a"\nedition = "2021"');
  project.write("src/main.rs", 'fn main() { print!("built") }');
  project.tool("run", { capabilities: ["fs.write"], run: { command: ["cargo", "run", "-q"] } });
  assert.equal(call(project, "run"), "built");
});

test(
  "the memory server has no network, and its graph outlasts it",
  needsPrograms("mcp-server-memory"),
  () => {
    const project = Project.create();
    importServer(project, "m", "mcp-server-memory");
    assert.deepEqual(draft(project, "m__create_entities").capabilities, [
      "data.read",
      "data.write",
    ]);
    call(project, "m__create_entities", {
      entities: [{ name: "Ann", entityType: "a", observations: [] }],
    });
    assert.match(call(project, "m__read_graph"), /Ann/);
    assert.deepEqual(fs.readdirSync(project.root), [".toolstamp"]);
  },
);

test(
  "a database in the root is reached through the scope",
  needsPrograms("mcp-server-sqlite"),
  () => {
    const project = Project.create();
    importServer(project, "s", "mcp-server-sqlite");
    assert.deepEqual(draft(project, "s__list_tables").capabilities, [
      "data.read",
      "fs.read",
      "fs.write",
    ]);
    call(project, "s__create_table", { query: "CREATE TABLE notes (a)" });
    assert.match(call(project, "s__list_tables"), /notes/);
  },
);

test(
  "Playwright's tools share one browser",
  needsPrograms("playwright-mcp", "chromium"),
  async (t) => {
    const site = createServer((_, response) => {
      response.setHeader("content-type", "text/html");
      response.end("<button onclick=\"this.textContent='Pressed'\">Press</button>");
    });
    await once(site.listen(0, "127.0.0.1"), "listening");
    t.after(() => site.close().closeAllConnections());
    const project = Project.create();
    const local = { host: "127.0.0.1", ports: [site.address().port] };
    project.scope({ allow: [{ path: ".", access: "write" }, local] });
    const quiet = ["--disable-background-networking", "--disable-component-update"];
    project.write("browser.json", { browser: { launchOptions: { args: quiet } } });
    const options = ["--headless", "--no-sandbox", "--config", "browser.json"];
    importServer(
      project,
      "p",
      "playwright-mcp",
      ...options,
      "--executable-path",
      which("chromium"),
    );
    assert.ok(draft(project, "p__browser_wait_for").capabilities.includes("fs.write"));

    const { call } = await connect(t, project);
    succeeded(
      await call("p__browser_navigate", { url: `http://127.0.0.1:${site.address().port}/` }),
    );
    const [, target] = /button "Press" \[ref=(\w+)/.exec(
      succeeded(await call("p__browser_snapshot")),
    );
    succeeded(await call("p__browser_click", { target }));
    assert.match(succeeded(await call("p__browser_snapshot")), /button "Pressed"/);
  },
);

function isRunning(mark) {
  return spawnSync("ps", ["-Aww", "-o", "args"]).stdout.includes(mark);
}

test("gate.call keeps a server between calls, until the gate closes", async () => {
  const mark = `kept-${process.pid}`;
  const { project } = withTestServer({}, mark);
  const gate = await openGate({ root: project.root, agent: "dev", binary: BINARY });
  const instance = async () => (await gate.call("t__instance", {})).stdout;
  const first = await instance();
  assert.equal(await instance(), first);
  const met = await Promise.all([1, 2, 3].map(() => gate.call("t__meet", { count: 3 })));
  assert.deepEqual(
    met.map(({ stdout }) => stdout),
    Array(3).fill("met\n"),
  );

  project.tool("show", { run: { command: ["printenv", "LATER"], env: ["LATER"] } });
  process.env.LATER = "set";
  assert.equal((await gate.call("show", {})).stdout, "set\n");
  assert.notEqual(await instance(), first);
  assert.ok(isRunning(mark));
  await gate.close();
  assert.ok(!isRunning(mark));
});

test("a gate that is never closed holds up no exit, and leaves no server", async () => {
  const mark = `left-${process.pid}`;
  const { project } = withTestServer({}, mark);
  const start = `import { openGate } from "toolstamp/node";
    let gate = await openGate(${JSON.stringify({ root: project.root, agent: "dev", binary: BINARY })});
    console.log((await gate.call("t__instance", {})).outcome.status);`;
  const collected = "gate = null; setInterval(gc, 50)";
  for (const ending of ["", 'process.kill(process.pid, "SIGKILL")', collected]) {
    const args = ["--expose-gc", "--input-type=module", "-e", start + ending];
    const child = spawn(process.execPath, args, { cwd: REPOSITORY, env: project.env });
    const exited = once(child, "exit");
    assert.equal(String(await once(child.stdout, "data")), "ok\n");
    await eventually(() => !isRunning(mark));
    if (ending === collected) child.kill();
    await exited;
  }
});
