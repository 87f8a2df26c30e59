// What the benchmarks share: the release binary, generated projects, and timing.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { REPOSITORY, TARGET_DIR } from "../tests/support/needs.mjs";
import { digest, Project } from "../tests/support/project.mjs";

export const RELEASE = join(TARGET_DIR, "release/toolstamp");

/** A tool of about 600 canonical bytes before signing, the median of 1,053 public definitions. */
export function typicalTool(n) {
  const text = (description) => ({ type: "string", description });
  const properties = {
    owner: text("The account that owns the repository"),
    repo: text("The name of the repository"),
    branch: text("The branch to work on"),
    page: { type: "integer", minimum: 1, description: "Which page of results to give" },
  };
  return {
    description: `Lists the commits of a branch in a repository, newest first. This is tool ${n}.`,
    input_schema: { type: "object", properties, required: ["owner", "repo"] },
  };
}

export const TYPICAL_ARGUMENTS = { owner: "acme", repo: "app", branch: "work" };

export function projectOf(tools) {
  const project = Project.create();
  for (let n = 0; n < tools; n++) project.tool(`t${n}`, typicalTool(n));
  return project;
}

/** Makes one real call, and repeats its two records until the chain has this many. */
export function growLog(project, records) {
  const targets = [{ argument: "/path", type: "path", access: "read", default: "." }];
  project.tool("noop", { targets, run: { command: ["true"] } });
  run(RELEASE, ["-C", project.root, "call", "noop", "--agent", "dev"]);
  const [decision, outcome] = project.records();
  const chain = fs.openSync(project.path(".toolstamp/audit/cli-1.jsonl"), "w");
  for (let [seq, prev] = [0, null]; seq < records; seq++) {
    const time = new Date(Date.parse(decision.time) + seq * 100).toISOString();
    const line = JSON.stringify({
      ...(seq % 2 ? { ...outcome, decision: seq - 1 } : decision),
      seq,
      prev,
      time,
    });
    fs.writeSync(chain, `${line}\n`);
    prev = digest(line);
  }
  fs.fsyncSync(chain);
  fs.closeSync(chain);
}

export function run(program, args) {
  const ran = spawnSync(program, args, { cwd: REPOSITORY, encoding: "utf8", maxBuffer: 1 << 28 });
  assert.equal(ran.status, 0, ran.stderr);
  return ran;
}

/** Runs a module in a new Node process. */
export function node(script, ...args) {
  return run(process.execPath, ["--input-type=module", "-e", script, ...args]);
}

export function median(values) {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}

/** The median milliseconds of one call of each function. They take turns, so noise hits all alike. */
export async function race({ rounds, calls = 1 }, ...contenders) {
  const times = contenders.map(() => []);
  for (let round = -1; round < rounds; round++) {
    for (const [at, contender] of contenders.entries()) {
      const start = performance.now();
      for (let call = 0; call < calls; call++) await contender(call);
      if (round >= 0) times[at].push((performance.now() - start) / calls);
    }
  }
  return times.map(median);
}

export function duration(ms) {
  const [value, unit] = ms < 1 ? [ms * 1000, "µs"] : ms < 1000 ? [ms, "ms"] : [ms / 1000, "s"];
  return `${Number(value.toPrecision(3))} ${unit}`;
}

export function row(work, ours, peer, result, target, isMet) {
  const verdict = target ? `${target}: ${isMet ? "met" : "**missed**"}` : "none";
  console.log(`| ${[work, ours, peer, result, verdict].join(" | ")} |`);
}

export function speedRow(work, ours, peerName, peer, least) {
  const ratio = peer / ours;
  row(
    work,
    duration(ours),
    `${peerName}, ${duration(peer)}`,
    `${ratio.toFixed(2)}×`,
    least && `${least}×`,
    ratio >= least,
  );
}

/** A job beside a smaller one. It counts as linear if it takes under `most` times as long. */
export function growthRow(work, all, partName, part, most) {
  const result = `${(all / part).toFixed(1)}× the time`;
  const peer = `${partName}: ${duration(part)}`;
  row(work, duration(all), peer, result, "linear", all < part * most);
}
