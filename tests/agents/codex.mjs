import assert from "node:assert/strict";
import { test } from "node:test";
import { trustInCodex } from "../support/agents.mjs";
import { hooked } from "../support/hooked.mjs";
import { follow, served, story } from "./story.mjs";

const WITH_SOCKETS = "[sandbox_workspace_write]\nnetwork_access = true\n";
const shell = (cmd, more) => ["exec_command", { cmd, yield_time_ms: 30_000, ...more }];
const patch = (body) => ["apply_patch", `*** Begin Patch\n${body}\n*** End Patch\n`];

test("it fixes a test and commits, and no tool gives it .env", async () => {
  const project = hooked("codex");
  const { command, args } = served(project);
  const entry = `command = "${command}"\nargs = ${JSON.stringify(args)}\nrequired = true`;
  const approval = 'default_tools_approval_mode = "approve"';
  project.write(".codex/config.toml", `[mcp_servers.toolstamp]\n${entry}\n${approval}\n`);
  await trustInCodex(project);
  const [from, to] = ["-", "+"].map((sign) => `${sign}export const sum = (a, b) => a ${sign} b;`);
  await story("codex", project, {
    shell: (cmd) => shell(cmd, { login: false }),
    fix: [[...patch(`*** Update File: src/sum.js\n@@\n${from}\n${to}`), /Success/]],
    others: [
      ["view_image", { path: ".env" }, /OUT_OF_SCOPE/],
      [...patch("*** Update File: .env\n*** Move to: copy\n@@\n+x"), /OUT_OF_SCOPE/],
      ["greet__say", {}, "mcp__toolstamp", /served/],
      [...shell("pwd; exit 3", { workdir: project.path("src") }), /code 3.*project\/src/s],
    ],
  });
});

test("the shell is confined inside Codex's own sandbox too", async () => {
  const project = hooked("codex");
  await trustInCodex(project);
  // Codex reads the two streams apart, so only one keeps its order.
  const step = shell("touch a && echo made; cat .env 2>&1");
  const flags = ["--sandbox", "workspace-write"];
  await follow("codex", project, [[...step, /set network_access = true/]], { flags });
  project.write(".codex/config.toml", WITH_SOCKETS);
  await follow("codex", project, [[...step, /made.*Permission denied/s]], { flags });
});

test("doctor knows which hooks Codex trusts", async () => {
  const project = hooked("codex");
  assert.match(project.run("doctor").stdout, /FAIL.*not trusted/s);
  await trustInCodex(project);
  assert.match(project.run("doctor").stdout, /FAIL.*network_access/s);
  project.write(".codex/config.toml", WITH_SOCKETS);
  assert.match(project.run("doctor").stdout, /ok +.codex\/hooks.json/);
  project.edit(".codex/hooks.json", "60", "61");
  assert.match(project.run("doctor").stdout, /FAIL.*type \/hooks/s);
});

test("with no toolstamp to run, it runs no tool", async () => {
  const project = hooked("codex");
  project.edit(".codex/hooks.json", "toolstamp hook", "/none/toolstamp hook");
  await trustInCodex(project);
  await follow("codex", project, [[...shell("cat .env"), /hook failed/]]);
});
