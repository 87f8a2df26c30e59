// Sends the hook the events of a client, without the client.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { BINARY } from "./needs.mjs";

let ids = 0;

export function send(project, client, event, flags = []) {
  const input = JSON.stringify({ session_id: "one", cwd: project.root, ...event });
  const options = { cwd: project.root, env: project.env, encoding: "utf8", input };
  const ran = spawnSync(BINARY, ["hook", client, "--agent", "dev", ...flags], options);
  assert.deepEqual([ran.status, ran.stderr], [0, ""]);
  return ran.stdout ? JSON.parse(ran.stdout) : {};
}

/** Sends the event before a tool. `after` sends the one after it. */
export function before(project, tool_name, tool_input, { client = "claude", flags, ...more } = {}) {
  const call = { tool_name, tool_input, tool_use_id: `id${ids++}`, ...more };
  const answer = send(project, client, { hook_event_name: "PreToolUse", ...call }, flags);
  const said = answer.hookSpecificOutput ?? {};
  return {
    decision: answer.decision ?? said.permissionDecision,
    reason: answer.reason ?? said.permissionDecisionReason,
    input: said.updatedInput,
    after: (result) =>
      send(project, client, { hook_event_name: "PostToolUse", ...call, ...result }, flags),
  };
}

export function bash(project, line) {
  return spawnSync("bash", ["-c", line], {
    cwd: project.root,
    env: project.env,
    encoding: "utf8",
    timeout: 120_000,
  });
}

export const shell = (project, command, more) =>
  bash(project, before(project, "Bash", { command }, more).input.command);
