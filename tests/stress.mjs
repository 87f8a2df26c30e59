// 16 native and Node writers share one log and are killed at random, 200 times. Every tool that
// started must have its record, and the log must verify. Run it with `node tests/stress.mjs`.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { BINARY, REPOSITORY } from "./support/needs.mjs";
import { Project } from "./support/project.mjs";
import { seeded } from "./support/random.mjs";

const [WRITERS, KILLS] = [16, 200];

const project = Project.create();
project.tool("mark", {
  capabilities: ["fs.write"],
  input_schema: { required: ["id"] },
  run: { command: ["touch", "started/{id}"] },
});
fs.mkdirSync(project.path("started"));

/** Each makes calls for ever, with ids that start with its first argument. */
const WRITER = {
  native: [
    "sh",
    "-c",
    `n=0; while "${BINARY}" call mark --agent dev --args "{\\"id\\":\\"$0-$n\\"}"; do n=$((n+1)); done`,
  ],
  node: [
    process.execPath,
    "--input-type=module",
    "-e",
    `import fs from "node:fs";
     import { openGate } from "toolstamp/node";
     const gate = await openGate({ agent: "dev" });
     const mark = gate.guard("mark", ({ id }) => fs.writeFileSync(process.env.TOOLSTAMP_ROOT + "/started/" + id, ""));
     for (let n = 0; ; n++) await mark({ id: process.argv[1] + "-" + n });`,
  ],
};

let kills = 0;
async function keepKilling(slot) {
  const [kind, { below }] = [slot % 2 ? "native" : "node", seeded(slot)];
  while (kills < KILLS) {
    const [id, [program, ...args]] = [`${kind}${kills++}`, WRITER[kind]];
    const env = { ...process.env, TOOLSTAMP_ROOT: project.root };
    const writer = spawn(program, [...args, id], {
      cwd: REPOSITORY,
      env,
      detached: true,
      stdio: "inherit",
    });
    const ended = once(writer, "exit");
    while (!fs.existsSync(project.path(`started/${id}-0`))) {
      assert.equal(writer.exitCode, null, "a writer ended by itself");
      await sleep(10);
    }
    await sleep(below(200));
    process.kill(-writer.pid, "SIGKILL");
    await ended;
  }
}
await Promise.all(Array.from({ length: WRITERS }, (_, slot) => keepKilling(slot)));

const started = fs.readdirSync(project.path("started"));
const chains = fs
  .readdirSync(project.path(".toolstamp/audit"))
  .filter((name) => name.endsWith(".jsonl"));
const wholeLines = chains.flatMap((name) =>
  project.read(`.toolstamp/audit/${name}`).split("\n").slice(0, -1),
);
const recorded = new Set(wholeLines.map((line) => JSON.parse(line).arguments));
assert.deepEqual(
  started.filter((id) => !recorded.has(project.keyedDigest(JSON.stringify({ id })))),
  [],
);
console.log(project.ok("audit", "replay").split("\n\n")[0]);
console.log(`${kills} kills; each of the ${started.length} tools that started has its record.`);
