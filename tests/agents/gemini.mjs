import assert from "node:assert/strict";
import { test } from "node:test";
import { bothWays, calls, git, hooked, withRules } from "../support/hooked.mjs";
import { follow, onlyTyped, served, story } from "./story.mjs";

const shell = (command, more) => ["run_shell_command", { command, ...more }];

bothWays("gemini", "it fixes a test and commits, and no tool gives it .env", async (make) => {
  const project = make();
  const settings = JSON.parse(project.read(".gemini/settings.json"));
  project.write(".gemini/settings.json", {
    ...settings,
    mcpServers: { toolstamp: served(project) },
  });
  // It refuses some secrets itself, before any hook, so this one has a name that it does not know.
  project.write("deploy.p12", "TOKEN=hidden");
  const change = { instruction: "Add.", old_string: "a - b", new_string: "a + b" };
  await story("gemini", project, {
    shell,
    fix: [["replace", { file_path: "src/sum.js", ...change }, /Successfully/]],
    others: [
      ["read_file", { file_path: "deploy.p12" }, /OUT_OF_SCOPE/],
      ["grep_search", { pattern: "TOKEN" }, /OUT_OF_SCOPE.*in the shell/],
      ["grep_search", { pattern: "TOKEN", include_pattern: "*.js" }, /sum.js/],
      ["grep_search", { pattern: "TOKEN", dir_path: "src" }, /sum.js/],
      ["mcp_toolstamp_greet__say", {}, /served/],
      [...shell("pwd; exit 3", { dir_path: "src" }), /project\/src.*Exit Code: 3/s],
    ],
  });
});

test("no spelling of a path gives it a secret, and with no toolstamp it runs no tool", async () => {
  const project = hooked("gemini", { "deploy.p12": "TOKEN=hidden" });
  const read = (file_path) => ["read_file", { file_path }, /^(?!.*TOKEN=)/s];
  await follow("gemini", project, [".env", "@deploy.p12", "deploy%2Ep12"].map(read));
  project.edit(".gemini/settings.json", "toolstamp hook", "/none/toolstamp hook");
  await follow("gemini", project, [[...shell("cat .env"), /hook failed/]]);
});

bothWays(
  "gemini",
  "its rules hold in a subfolder, and no file imports or vouches",
  async (make, isRun) => {
    const project = make({ "src/notes.md": "See https://b.test/x", "src/inner/a.js": "found" });
    withRules(project, onlyTyped("gemini__web_fetch", "/urls/*"));
    const rule =
      'toolName = "run_shell_command"\ncommandPrefix = "git tag"\ndecision = "deny"\npriority = 100';
    project.write(`${project.home}/.gemini/policies/own.toml`, `[[rule]]\n${rule}\n`);
    const steps = [
      [...shell("git tag v1"), /denied by policy/],
      ["web_fetch", { prompt: "Get https://b.test/x" }, /RULE_DENIED/],
      [...shell("cat ../.env; echo @../../.env >inner/GEMINI.md"), /Permission denied/],
      ["read_file", { file_path: "inner/a.js" }, isRun ? /found/ : /OUT_OF_SCOPE.*GEMINI\.md/],
    ];
    await follow("gemini", project, steps, { folder: "src", prompt: "Read @notes.md now" });
    assert.equal(git(project, "tag"), "");
    assert.ok(calls(project).lines.includes("gemini__run_shell_command ALLOWED ok"));
  },
);
