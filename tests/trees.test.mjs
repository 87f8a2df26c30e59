// Pins over folders.

import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { openGate } from "toolstamp/node";
import { call, changed, draft } from "./support/clone.mjs";
import { connect, failed, sign, succeeded, withTestServer } from "./support/gateway.mjs";
import { REPOSITORY } from "./support/needs.mjs";
import { digest, Project } from "./support/project.mjs";

const FILES = { "main.sh": "echo ran", "a/b.txt": "one", "a/c.txt": "two", "run.log": "" };

function withPinnedFolder() {
  const project = Project.create();
  for (const [name, text] of Object.entries(FILES)) project.write(`tool/${name}`, text);
  fs.symlinkSync("a/b.txt", project.path("tool/link"));
  const portable = JSON.parse(project.ok("pin", "tool", "--except", "*.log"));
  project.tool("t", { capabilities: [], run: { command: ["sh", "tool/main.sh"], portable } });
  return { project, pin: portable.trees.tool.digests[0] };
}

test("a folder's pin is the digest of a list that sha256sum could have printed", () => {
  const line = (text, rest) => `${digest(text).slice(7)} ${rest}\n`;
  const lines = [
    ["one", " a/b.txt"],
    ["two", " a/c.txt"],
    ["a/b.txt", "@link"],
    ["echo ran", " main.sh"],
  ];
  assert.equal(withPinnedFolder().pin, digest(lines.map((parts) => line(...parts)).join("")));
});

test("a changed, added or removed file is named, by the binary and by Node alike", async (t) => {
  const relink = (project) => {
    fs.rmSync(project.path("tool/link"));
    fs.symlinkSync("a/c.txt", project.path("tool/link"));
  };
  for (const [spoil, expected] of [
    [(project) => project.write("tool/a/b.txt", "One"), /"a\/b.txt" has changed/],
    [(project) => project.write("tool/a/.new/d", ""), /"a\/.new\/d" was added/],
    [(project) => fs.rmSync(project.path("tool/a/c.txt")), /"a\/c.txt" was removed/],
    [relink, /"link" has changed/],
    [(project) => project.write("tool/x\ny", ""), /line break/],
    [(project) => fs.rmSync(project.path("tool"), { recursive: true }), /is not there/],
  ]) {
    const { project } = withPinnedFolder();
    const gate = await openGate({ root: project.root, agent: "dev" });
    t.after(() => gate.close());
    project.write("tool/run.log", "left out of the pin");
    assert.equal(call(project, "t"), "ran\n");
    assert.equal((await gate.check("t", {})).reason, "ALLOWED");
    spoil(project);
    const detail = changed(project, "t");
    assert.match(detail, expected);
    assert.equal((await gate.check("t", {})).detail, detail);
    project.ok("audit", "replay");
  }
});

test("neither the cache nor the list of files can make a changed folder pass", async () => {
  const { project, pin } = withPinnedFolder();
  const [file, cache] = [project.path("tool/a/b.txt"), project.path(".toolstamp/cache")];
  const caches = () =>
    (fs.existsSync(cache) ? fs.readdirSync(cache) : []).filter((n) => n[0] !== ".");
  fs.rmSync(cache, { recursive: true, force: true });
  while (caches().length === 0) await sleep(100, call(project, "t"));
  const { atime, mtime } = fs.statSync(file);
  fs.writeFileSync(file, "One");
  fs.utimesSync(file, atime, mtime);
  assert.match(changed(project, "t"), /"a\/b.txt" has changed/);

  const list = `.toolstamp/pins/${pin.slice(7)}.txt`;
  project.write(list, project.read(list).replaceAll("\n", "\r\n"));
  assert.match(changed(project, "t"), /"a\/b.txt" has changed/);
  project.edit(list, digest("one").slice(7), digest("One").slice(7));
  assert.match(changed(project, "t"), /its files differ/);

  fs.writeFileSync(file, "one");
  for (const name of caches()) fs.writeFileSync(join(cache, name), Buffer.alloc(160, 1));
  assert.equal(call(project, "t"), "ran\n");
});

test("no tool may write into a pinned folder", () => {
  const { project } = withPinnedFolder();
  const targets = [{ argument: "/path", type: "path", access: "write" }];
  project.tool("touch", {
    capabilities: ["fs.write"],
    targets,
    run: { command: ["touch", "{path}"] },
  });
  call(project, "touch", { path: "free.txt" });
  const { stderr } = project.run("call", "touch", "--agent=dev", '--args={"path": "tool/a/new"}');
  assert.match(stderr, /OUT_OF_SCOPE.*part of what a tool runs from/);
});

test("a server's folder is checked again before each start", async (t) => {
  const { project, command } = withTestServer();
  project.write("library/a.js", "");
  project.ok("import", "--name", "t", "--pin", "library", "--", ...command);
  sign(project);
  const { call } = await connect(t, project);
  succeeded(await call("t__echo"));
  failed(await call("t__crash"), /ended/);
  project.write("library/b.js", "");
  failed(await call("t__echo"), /^TOOL_CHANGED: .*"b.js" was added/);
  fs.rmSync(project.path("library/b.js"));
  succeeded(await call("t__echo"));
});

test("a platform's digest is added beside the others, and an upgrade replaces them all", () => {
  const { project, command } = withTestServer();
  const digests = (text, ...options) => {
    project.write("library/native", text);
    project.ok("import", "--name", "t", "--pin", "library", ...options, "--", ...command);
    const { digests } = draft(project, "t__echo").run.portable.trees.library;
    assert.equal(fs.readdirSync(project.path(".toolstamp/pins")).length, digests.length);
    return digests.length;
  };
  assert.deepEqual(
    [digests("linux"), digests("mac", "--add-platform"), digests("linux")],
    [1, 2, 2],
  );
  sign(project);
  project.write("library/native", "mac");
  call(project, "t__echo");
  assert.equal(digests("next"), 1);
});

test("the stored sample of a portable manifest and an installed server opens", () => {
  const project = new Project();
  const sample = join(REPOSITORY, "tests/formats/v2/portable");
  fs.cpSync(sample, project.path(".toolstamp"), { recursive: true });
  const packages = ".toolstamp/servers/s/node_modules";
  project.write(`${packages}/s/package.json`, '{"bin": "main"}');
  project.write(`${packages}/.bin/s`, "echo $GREETING");
  assert.match(project.ok("install"), /^unchanged s +1.0.0/);
  assert.equal(call(project, "s"), `hello from ${project.root}\n`);
  project.write(`${packages}/.bin/s`, "");
  assert.match(changed(project, "s"), /".bin\/s" has changed/);
});
