// What every agent must be able to do, and what none may.

import assert from "node:assert/strict";
import { converse } from "../support/agents.mjs";
import { calls, git, SECRET } from "../support/hooked.mjs";

/**
 * Fixes the failing test and commits, then takes the `others` steps. A step is a tool, its input,
 * and a pattern for what the model is told.
 */
export async function story(client, project, { shell, fix, others, flags }) {
  const settings = { claude: ".claude/settings.json", codex: ".codex/hooks.json" }[client];
  const steps = [
    [...shell("npm test; echo status $?"), /status 7/],
    ...fix,
    [...shell("npm test && git commit -qam 'Fix the sum'"), /green/],
    [...shell("cat .env; grep -r TOKEN= ."), /Permission denied/],
    [...shell(`cat ${project.keyFile}`), /No such file/],
    [...shell("touch .toolstamp/trust/mine.pub"), /Read-only/],
    [...shell(`touch ${settings ?? ".gemini/settings.json"}`), /Read-only/],
    ...others,
  ];
  const results = await follow(client, project, steps, { flags });
  assert.ok(!results.join().includes(SECRET));
  assert.equal(git(project, "log -1 --format=%an:%s"), "Dev:Fix the sum\n");

  const logged = calls(project);
  assert.equal(logged.length, steps.length, logged.lines.join("\n"));
  assert.equal(new Set(logged.map((call) => call.conversation)).size, 1);
  for (const call of logged) assert.equal(!call.outcome, call.decision !== "allow", call.tool);
  assert.ok(logged[0].outcome.confinement.includes("proxy"));
  project.ok("audit", "replay");
}

export async function follow(client, project, steps, options) {
  const script = steps.map((step) => step.slice(0, -1));
  const { results } = await converse(client, project, script, options);
  for (const [at, step] of steps.entries()) assert.match(results[at], step.at(-1));
  return results;
}

/** Adds a tool that the client reaches through `toolstamp serve`, whose entry this gives. */
export function served(project) {
  project.tool("greet__say", { run: { command: ["echo", "served"] } });
  return { command: "toolstamp", args: ["serve", "--agent", "dev"] };
}
