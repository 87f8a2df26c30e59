// A teammate's clone of a project, and the real servers that scripts/servers.sh installs.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { delimiter, join } from "node:path";
import { needs, which } from "./needs.mjs";
import { Project } from "./project.mjs";

export function needsPrograms(...names) {
  const missing = names.filter((name) => !which(name));
  return needs(missing.length === 0, `${missing.join(", ")} on PATH`);
}

export function git(project, ...args) {
  const identity = ["-c", "user.name=T", "-c", "user.email=t@example.test"];
  const options = { cwd: project.root, env: project.env, encoding: "utf8" };
  return execFileSync("git", [...identity, ...args], options);
}

/** Commits the project and clones it: another root, another home, and no private key. */
export function clone(project) {
  project.write(".toolstamp/.gitignore", "audit/\n");
  git(project, "init", "-q");
  git(project, "add", ".");
  git(project, "commit", "-q", "--allow-empty", "-m", "Tools");
  const teammate = new Project();
  teammate.env = { ...project.env, HOME: teammate.home };
  git(teammate, "clone", "-q", project.root, ".");
  return teammate;
}

export function putFirstOnPath(project, folder) {
  project.env.PATH = [folder, process.env.PATH].join(delimiter);
}

/** The text of a call that must succeed. */
export function call(project, tool, args = {}) {
  return project.ok("call", tool, "--agent", "dev", "--args", JSON.stringify(args));
}

/** The detail of a call that must be denied as TOOL_CHANGED. */
export function changed(project, tool, args = {}) {
  const words = ["call", tool, "--agent", "dev", "--json", "--args", JSON.stringify(args)];
  const { reason, detail } = JSON.parse(project.run(...words).stdout);
  assert.equal(reason, "TOOL_CHANGED", detail);
  return detail;
}

export function draft(project, tool) {
  return JSON.parse(project.read(`.toolstamp/manifests/${tool}.json`));
}

export function executable(path, text) {
  fs.mkdirSync(join(path, ".."), { recursive: true });
  fs.writeFileSync(path, text, { mode: 0o755 });
  return path;
}

/** The tools that `lint` finds tied to one machine. */
export function unportable(project) {
  const named = project.run("lint").stdout.matchAll(/^MACHINE_SPECIFIC \S*\/(\w+)\.json/gm);
  return [...named].map(([, name]) => name);
}
