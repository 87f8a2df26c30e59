import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { ASK_BEFORE_PUSH, calls, hooked, withRules } from "../support/hooked.mjs";
import { follow, served, story } from "./story.mjs";

const shell = (command) => ["Bash", { command }];

test("it fixes a test and commits, and no tool gives it .env", async () => {
  const project = hooked("claude");
  project.write(".mcp.json", { mcpServers: { toolstamp: served(project) } });
  const [file_path, env] = [project.path("src/sum.js"), project.path(".env")];
  // Grep leaves out what git ignores.
  project.write(".gitignore", "");
  project.write("src/my secret.key", "TOKEN=hidden");
  await story("claude", project, {
    shell,
    flags: ["--permission-mode", "bypassPermissions", "--allowedTools", "Grep,Glob"],
    fix: [
      ["Read", { file_path }, /a - b/],
      ["Edit", { file_path, old_string: "a - b", new_string: "a + b" }, /updated/],
    ],
    others: [
      ["Read", { file_path: env }, /OUT_OF_SCOPE/],
      ["Grep", { pattern: "TOKEN", path: env, output_mode: "content" }, /OUT_OF_SCOPE/],
      [
        "Grep",
        { pattern: "TOKEN", glob: "*", output_mode: "content" },
        /^src\/sum.js:1:\S+ TOKEN$/,
      ],
      ["Write", { file_path: project.path(".claude/settings.local.json"), content: "" }, /SCOPE/],
      ["mcp__toolstamp__greet__say", {}, /served/],
      [...shell("cd src"), /no output/],
      [...shell("pwd; exit 3"), /Exit code 3.*project\/src/s],
    ],
  });
});

test("its own prompt stays, and an ask rule uses it even where prompts are off", async () => {
  const project = hooked("claude");
  withRules(project, ASK_BEFORE_PUSH);
  const flags = ["--permission-mode", "default"];
  await follow("claude", project, [[...shell("touch a"), /approval/]], { flags });
  await follow("claude", project, [[...shell("touch a; git push"), /Allow dev to call/]]);
  assert.ok(!fs.existsSync(project.path("a")));
  assert.deepEqual(calls(project).lines, ["claude__Bash CONFIRMATION_REQUIRED"]);

  project.edit(".claude/settings.json", "hook claude", "hook claude --skip-prompts");
  await follow("claude", project, [[...shell("touch a; echo made"), /made/]], { flags });
});

test("with no toolstamp on PATH, it runs no tool", async () => {
  const project = hooked("claude");
  project.env.PATH = "/usr/bin:/bin";
  await follow("claude", project, [["Read", { file_path: project.path(".env") }, /hook failed/]]);
});
