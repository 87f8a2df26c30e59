// A coding agent's hook, beside `toolstamp check` of the same call and one sync.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { duration, projectOf, RELEASE, race, row } from "./support.mjs";

export async function hook() {
  const project = projectOf(500);
  const targets = [{ argument: "/file_path", type: "path", access: "read" }];
  project.tool("claude__Read", { targets });
  const tool_input = { file_path: project.path("README.md") };
  const contender = (args, input) => () => {
    const options = { cwd: project.root, env: project.env, encoding: "utf8", input };
    const ran = spawnSync(RELEASE, [...args, "--agent", "dev"], options);
    assert.ok(ran.status === 0 && !ran.stdout.includes("deny"), ran.stdout + ran.stderr);
  };
  const event = { hook_event_name: "PreToolUse", session_id: "s", tool_use_id: "1" };
  const call = { ...event, cwd: project.root, tool_name: "Read", tool_input };
  const file = fs.openSync(project.path("synced"), "a");
  const [ours, check, sync] = await race(
    { rounds: 41 },
    contender(["hook", "claude"], JSON.stringify(call)),
    contender(["check", "claude__Read", "--args", JSON.stringify(tool_input)]),
    () => {
      fs.writeSync(file, "x".repeat(1000));
      fs.fdatasyncSync(file);
    },
  );
  fs.closeSync(file);
  const ratio = (ours - sync) / check;
  row(
    "A hook before a tool, 500 manifests",
    duration(ours),
    `\`toolstamp check\`, ${duration(check)}; a sync, ${duration(sync)}`,
    `${ratio.toFixed(2)}× the check, beyond the sync`,
    "under 2×",
    ratio < 2,
  );
}
