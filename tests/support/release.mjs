// The release that scripts/build-release has built, and today's code, behind one interface.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { BINARY, needs, REPOSITORY } from "./needs.mjs";

class Version {
  constructor(folder, binary) {
    this.folder = folder;
    this.binary = binary;
  }

  /** The package's entry points, each with its file. */
  get exports() {
    return JSON.parse(fs.readFileSync(join(this.folder, "package.json"))).exports;
  }

  import(entry) {
    return import(join(this.folder, this.exports[entry]));
  }

  /** Runs a shell command in the project, in which `toolstamp` is this version. */
  run(project, command) {
    const script = `toolstamp() { "$0" "$@"; }\n${command}`;
    const options = { cwd: project.root, env: project.env, encoding: "utf8" };
    return spawnSync("sh", ["-ec", script, this.binary], options);
  }

  /** Like `run`, for a command that must end with this status. Returns all that it printed. */
  exits(status, project, command) {
    const ran = this.run(project, command);
    assert.equal(ran.status, status, `${command}\n${ran.stdout}${ran.stderr}`);
    return ran.stdout + ran.stderr;
  }
}

const built = join(REPOSITORY, "target/tools/release");
export const release = new Version(built, join(built, "toolstamp"));
export const today = new Version(REPOSITORY, BINARY);
export const needsRelease = needs(
  fs.existsSync(join(built, "commit")),
  "the release, from scripts/build-release",
);

/** Text for people, and what differs from one run to the next. Only the type of these is kept. */
const FREE = /^(detail|widens|error|check|duration_ms)$/;

/**
 * Where `now` no longer says what `then` did. An object may gain members, and `confinement` may
 * name more that applied.
 */
export function departures(then, now, at = "") {
  const [name, kind] = [at.split("/").at(-1), (value) => Object.prototype.toString.call(value)];
  const changed = () => [`${at}: was ${JSON.stringify(then)}, is ${JSON.stringify(now)}`];
  if (kind(then) !== kind(now)) return changed();
  if (typeof then !== "object" || then === null) {
    return then === now || FREE.test(name) ? [] : changed();
  }
  if (Array.isArray(then)) {
    if (name === "confinement") return then.every((one) => now.includes(one)) ? [] : changed();
    if (then.length !== now.length) return changed();
  }
  return Object.keys(then).flatMap((key) => departures(then[key], now[key], `${at}/${key}`));
}
