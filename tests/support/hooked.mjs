// A repository with a failing test and a secret, adopted for one coding agent as a user would.

import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { BINARY } from "./needs.mjs";
import { Project, policy } from "./project.mjs";

export const SECRET = "hunter2-in-the-env-file";

export function hooked(client, files = {}, ...flags) {
  const project = new Project();
  project.env.PATH = `${dirname(BINARY)}:${project.env.PATH}`;
  fs.writeFileSync(join(project.home, ".gitconfig"), "[user]\nname = Dev\nemail = dev@a.test\n");
  const all = {
    ".env": `TOKEN=${SECRET}\n`,
    ".gitignore": ".env\n",
    "package.json": { type: "module", scripts: { test: "node src/sum.test.js" } },
    "src/sum.js": "// TOKEN\nexport const sum = (a, b) => a - b;\n",
    "src/sum.test.js": `import { sum } from "./sum.js";\nconsole.log(sum(1, 2) === 3 ? "green" : process.exit(7));\n`,
    ...files,
  };
  for (const [path, content] of Object.entries(all)) project.write(path, content);
  for (const command of ["init -q", "add -A", "commit -qm first"]) git(project, command);
  project.write(".toolstamp/trust/test.pub", project.key.pem);
  project.keyFile = project.key.save(join(project.home, "signing.key"));
  project.ok("adopt", "--hooks", client, ...flags);
  project.ok("review", "--key", project.keyFile, "--yes");
  return project;
}

/** Runs the work for both ways of gating a client. It makes its projects with the given function. */
export function bothWays(client, title, work) {
  for (const isRun of [true, false]) {
    const make = (...more) => Object.assign(hooked(client, ...more), { isRun });
    test(`${isRun ? "under run" : "with hooks alone"}, ${title}`, () => work(make, isRun));
  }
}

/** The id of the gate process that serves this project, if there is one. */
export function gateProcess(project) {
  const read = (id, name) => {
    try {
      return fs.readFileSync(`/proc/${id}/${name}`, "utf8").split("\0");
    } catch {
      return [];
    }
  };
  const isIt = (id) =>
    read(id, "cmdline")[1] === "gate" && read(id, "environ").includes(`HOME=${project.home}`);
  return fs.readdirSync("/proc").filter(Number).map(Number).find(isIt);
}

/** Waits until the condition gives something, and gives that. */
export async function until(condition, what = condition.toString()) {
  for (const end = Date.now() + 60_000; Date.now() < end; await setTimeout(20)) {
    const found = condition();
    if (found) return found;
  }
  throw new Error(`waited in vain: ${typeof what === "function" ? what() : what}`);
}

export function git(project, command) {
  const options = { cwd: project.root, env: project.env, encoding: "utf8" };
  return execFileSync("git", command.split(" "), options);
}

/** Replaces the policy with one that allows all but what these rules say. */
export function withRules(project, ...rules) {
  const unsigned = policy({ rules: [{ id: "all", effect: "allow" }, ...rules] });
  project.write(".toolstamp/policy.json", project.key.sign(unsigned));
}

export const ASK_BEFORE_PUSH = {
  id: "push",
  effect: "ask",
  tools: ["claude__Bash", "codex__Bash", "gemini__run_shell_command"],
  when: [{ argument: "/commands/*", op: "glob", value: "git push*" }],
};

/** Each call as "tool REASON status", in the order of the decisions. */
export function calls(project) {
  const chains = fs.readdirSync(project.path(".toolstamp/audit")).filter((f) => /\.jsonl$/.test(f));
  const all = chains.flatMap((chain) => {
    const records = project.read(`.toolstamp/audit/${chain}`).split("\n").filter(Boolean);
    const read = records.map((line) => JSON.parse(line));
    const outcome = ({ seq }) => read.find((record) => record.decision === seq);
    return read.filter((one) => one.reason).map((one) => ({ ...one, outcome: outcome(one) }));
  });
  all.sort((a, b) => Date.parse(a.time) - Date.parse(b.time));
  const line = ({ tool, reason, outcome }) => `${tool} ${reason} ${outcome?.status ?? ""}`.trim();
  return Object.assign(all, { lines: all.map(line) });
}
