// Installs the committed binary and packages from git, as the manual says, and runs its
// commands and code with them outside the checkout. All build from source. To save a quarter of
// an hour, they reuse the libraries that the tests have built, and so the native code is not optimised.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { homedir } from "node:os";
import { join } from "node:path";
import { blocks, runManual } from "./support/manual.mjs";
import { REPOSITORY, TARGET_DIR } from "./support/needs.mjs";
import { Project, temporaryFolder } from "./support/project.mjs";

const place = new Project();
// Cargo cannot fetch from a shallow clone, so the commit gets a repository of its own.
const source = temporaryFolder();
const snapshot = `git -C "$0" archive HEAD | tar -x && git init -q && git add -f . &&
  git -c user.name=CI -c user.email=ci@example.test commit -qm Snapshot`;
execFileSync("sh", ["-c", snapshot, REPOSITORY], { cwd: source });

const install = blocks("docs/install.md").find(({ tag }) => tag === "sh git");
assert.ok(install);
place.write("package.json", {});
const venv = join(place.home, "venv");
execFileSync("python3", ["-m", "venv", venv]);
execFileSync("bash", ["-ec", install.text.replace("cargo install", "$& --debug")], {
  cwd: place.root,
  stdio: "inherit",
  env: {
    ...process.env,
    PATH: `${venv}/bin:${process.env.PATH}`,
    MATURIN_PEP517_ARGS: "--profile dev",
    TOOLSTAMP_GIT: `file://${source}`,
    CARGO_HOME: process.env.CARGO_HOME ?? join(homedir(), ".cargo"),
    CARGO_INSTALL_ROOT: place.home,
    CARGO_TARGET_DIR: TARGET_DIR,
  },
});
runManual(join(place.home, "bin"), place.path("node_modules/toolstamp"), {
  python: join(venv, "bin/python"),
});
console.log("The manual's commands and code work with what was installed.");
