// `run.limits` ends a tool that uses too much, and the outcome names the limit.

import assert from "node:assert/strict";
import fs from "node:fs";
import { dirname } from "node:path";
import { describe, test } from "node:test";
import { connect, failed, sign, succeeded, withTestServer } from "./support/gateway.mjs";
import { needs } from "./support/needs.mjs";
import { Project } from "./support/project.mjs";

const MIB = 1 << 20;
const paths = [{ path: dirname(dirname(process.execPath)), access: "read" }];
const holding = (mib, seconds) =>
  `node -e 'held = Buffer.alloc(${mib * MIB}, 1); setTimeout(() => {}, ${seconds * 1000})'`;

function call(limits, script, project = Project.create()) {
  const run = { command: ["sh", "-c", script], limits, paths, timeout_ms: 120_000 };
  project.tool("sh", { capabilities: ["fs.write"], run });
  return JSON.parse(project.run("call", "sh", "--agent", "dev", "--json").stdout);
}

describe("limits", needs(process.platform === "linux", "Linux"), () => {
  for (const [limit, value, script] of [
    // Each process alone is within the limit.
    ["memory_bytes", 150 * MIB, `${holding(90, 100)} & ${holding(90, 100)}`],
    ["processes", 5, "for n in 1 2 3 4 5 6; do (setsid sleep 100 &); done; sleep 100"],
    ["cpu_ms", 200, "while :; do sh -c 'n=0; while [ $n -lt 2000 ]; do n=$((n+1)); done'; done"],
    ["file_bytes", 1000, "exec head -c 2000 /dev/zero > big"],
    ["file_bytes", 1000, "head -c 2000 /dev/zero > big; exit $?"],
  ]) {
    test(`${limit} ends \`${script.slice(0, 30)}\` and is named`, () => {
      const project = Project.create();
      const { outcome, error } = call({ [limit]: value }, script, project);
      assert.deepEqual([outcome.status, outcome.limit], ["failed", limit]);
      assert.match(error, new RegExp(`over ${value} .*run\\.limits\\.${limit}`));
      assert.equal(project.records().at(-1).limit, limit);
      if (limit === "file_bytes") assert.equal(fs.statSync(project.path("big")).size, value);
      project.ok("audit", "verify");
    });
  }

  test("threads, reserved address space and waiting cost nothing", () => {
    const limits = { memory_bytes: 60 * MIB, processes: 2, cpu_ms: 5000, file_bytes: 1 };
    const { outcome, stderr } = call(limits, holding(10, 0.5));
    assert.deepEqual([outcome.status, outcome.limit], ["ok", undefined], stderr);
    assert.equal(call({ cpu_ms: 100 }, "sleep 0.5").outcome.status, "ok");
  });

  test("memory that processes share counts once", () => {
    const script = `held=$(head -c ${10 * MIB} /dev/zero | tr '\\0' x)
      for n in $(seq 20); do (sleep 1; true) & done; wait`;
    assert.equal(call({ memory_bytes: 100 * MIB }, script).outcome.status, "ok");
  });

  test("a failure of the tool's own names no limit", () => {
    const { outcome, error } = call({ cpu_ms: 5000, file_bytes: 10 }, "exit 3");
    assert.deepEqual([outcome.limit, error], [undefined, "the tool exited with status 3"]);
  });

  test("a limit of 0, a misspelt one and a null one are refused", () => {
    for (const limits of [{ cpu_ms: 0 }, { memory: 1 }, { processes: null }, { cpu_ms: -1 }]) {
      const { decision, detail } = call(limits, "true");
      assert.equal(decision, "deny");
      assert.match(detail, /\/run\/limits/);
    }
  });

  test("a server that is ended fails that call, and the next call has a new one", async (t) => {
    const { project } = withTestServer();
    const file = ".toolstamp/manifests/t__echo.json";
    const manifest = JSON.parse(project.read(file));
    manifest.run.limits = { memory_bytes: 200 * MIB };
    manifest.run.env = ["NODE_OPTIONS"];
    project.write(file, manifest);
    sign(project);
    const greedy = `process.stdin.on("newListener", function add(event) {
      if (event !== "data") return;
      this.off("newListener", add).prependListener("data", (text) => {
        if (String(text).includes("greedy")) for (held = Buffer.alloc(${300 * MIB}, 1); ; );
      });
    });`;
    project.env.NODE_OPTIONS = `--import=data:text/javascript;base64,${btoa(`let held; ${greedy}`)}`;
    const { call } = await connect(t, project);
    failed(await call("t__echo", { text: "greedy" }), /run\.limits\.memory_bytes/);
    assert.equal(project.records().at(-1).limit, "memory_bytes");
    succeeded(await call("t__echo", { text: "modest" }));
  });
});
