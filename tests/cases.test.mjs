// The CLI, Node, Python and Chromium give identical decisions.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { createDecider, createVerifier } from "toolstamp";
import { JsonText, openGate } from "toolstamp/node";
import { launchChromium, needsChromium, serveFolder } from "./support/browser.mjs";
import { build, groups } from "./support/cases.mjs";
import { needsPython, PYTHON, REPOSITORY } from "./support/needs.mjs";
import { jsonLines, manifest, Project } from "./support/project.mjs";
import { seeded } from "./support/random.mjs";

/** An expired document's detail says what time it is. */
const timeless = (decision) => ({
  ...decision,
  detail: decision.detail.replace(/it is now \S+/, ""),
});

const built = groups().map(build);
const native = built.map(({ project, calls }) =>
  calls.map(({ tool, agent, text }) =>
    timeless(
      JSON.parse(project.run("check", tool, "--agent", agent, "--args", text, "--json").stdout),
    ),
  ),
);

test("the CLI gives each case its reason", () => {
  for (const [group, { calls }] of built.entries()) {
    for (const [at, { name, reason }] of calls.entries())
      assert.equal(native[group][at].reason, reason, name);
  }
  assert.ok(native.flat().length > 300);
});

test("the Node gate decides as the CLI does, and the binary replays its log", async () => {
  for (const [group, { project, calls }] of built.entries()) {
    const gate = await openGate({ root: project.root, agent: calls[0].agent });
    for (const [at, { name, tool, text }] of calls.entries()) {
      assert.deepEqual(
        timeless(await gate.check(tool, new JsonText(text))),
        native[group][at],
        name,
      );
      assert.equal(
        (await gate.authorize(tool, new JsonText(text))).reason,
        native[group][at].reason,
        name,
      );
    }
    await gate.close();
    project.ok("audit", "replay");
  }
});

test(
  "the Python gate decides as the CLI does, and the binary replays its log",
  needsPython(),
  () => {
    const input = JSON.stringify(
      built.map(({ project, calls }) => ({ root: project.root, calls })),
    );
    const decided = execFileSync(PYTHON, [`${REPOSITORY}/tests/support/decide.py`], { input });
    assert.deepEqual(JSON.parse(decided).map(timeless), native.flat());
    for (const { project } of built) project.ok("audit", "replay");
  },
);

test("Chromium decides as the CLI does", needsChromium(), async (t) => {
  const [browser, server] = await Promise.all([launchChromium(), serveFolder(REPOSITORY)]);
  t.after(() => Promise.all([browser.close(), server.close()]));
  const page = await browser.newPage();
  await page.goto(server.url);
  const decided = await page.evaluate(
    async (projects) => {
      const { createDecider, JsonText } = await import("/pkg/dist/index.js");
      const each = projects.map(async ({ memory: { links, digests, ...options }, calls }) => {
        const host = {
          readLink: (path) => links[path],
          fileDigest: (path) => digests[path],
        };
        const decider = await createDecider({ ...options, ...host });
        return calls.map((call) => decider.check({ ...call, arguments: new JsonText(call.text) }));
      });
      return Promise.all(each);
    },
    built.map(({ memory, calls }) => ({ memory, calls })),
  );
  assert.deepEqual(decided.flat().map(timeless), native.flat());
});

test("native and wasm agree on generated projects and calls", async () => {
  const { pick, some } = seeded("calls");
  const path = () =>
    [pick("a", "b", "..", "A"), ...some(2, () => pick("a", "b", "..", "é"))].join("/");
  const condition = () => {
    const [op, value] = pick(
      ["eq", 1],
      ["lt", 2],
      ["in", ["a", "b"]],
      ["glob", "a*"],
      ["exists", true],
    );
    return { argument: pick("/n", "/path", "/list/*"), op, value };
  };
  const reasons = new Set();
  for (let round = 0; round < 25; round++) {
    const project = Project.create();
    const rule = (at) => ({
      id: `r${at}`,
      effect: pick("allow", "allow", "approve", "deny"),
      tools: [pick("*", "t0", "t*")],
      when: some(2, condition),
    });
    project.policy({ agents: { dev: { max_tier: "high" } }, rules: some(5, rule) });
    const allow = [{ path: pick(".", "a"), access: pick("read", "write") }, { host: "*.test" }];
    project.scope({ allow, deny: some(2, () => pick({ path: path() }, { host: "b.test" })) });
    const targets = [
      { argument: "/path", type: "path", access: pick("read", "write") },
      { argument: "/url", type: "url", optional: true },
    ];
    const manifests = {};
    for (const name of ["t0", "t1"]) {
      const members = {
        targets,
        risk_tier: pick("low", "low", "high", "critical"),
        input_schema: { properties: { n: { maximum: 2 } } },
      };
      manifests[name] = project.read(project.tool(name, members));
    }
    const tests = Array.from({ length: 60 }, () => {
      const args = {
        path: path(),
        n: pick(1, 1, 1.5, 3, "1"),
        list: some(2, () => pick(1, "a")),
        url: pick(null, "http://a.test", "https://B.test."),
      };
      return { agent: "dev", tool: pick("t0", "t1"), arguments: args, reason: "ALLOWED" };
    });
    project.write(".toolstamp/tests.json", { kind: "toolstamp/tests/v1", tests });
    const [policy, scope] = ["policy", "scope"].map((name) =>
      project.read(`.toolstamp/${name}.json`),
    );
    const decider = await createDecider({
      root: project.root,
      trust: [project.key.pem],
      policy,
      scope,
      manifests,
    });
    const expected = jsonLines(project.run("test", "--json").stdout).map(
      ({ decision }) => decision,
    );
    assert.deepEqual(
      tests.map((call) => decider.check(call)),
      expected,
    );
    for (const { reason } of expected) reasons.add(reason);
  }
  assert.equal(reasons.size, 7);
});

test("native and wasm agree on damaged documents", async () => {
  const [{ below, pick }, project] = [seeded("documents"), Project.create()];
  const signed = Buffer.from(
    JSON.stringify(project.key.sign(manifest("a", { title: "é𝄞", n: 10 })), null, 1),
  );
  const documents = Array.from({ length: 1000 }, () => {
    const [at, inserted] = [
      below(signed.length),
      pick("", " ", "0", "a", '"', "\\ud800", "e400", ',"n":1', "\ufeff"),
    ];
    return Buffer.concat([
      signed.subarray(0, at),
      Buffer.from(inserted),
      signed.subarray(at + below(3)),
    ]);
  });
  for (const [at, bytes] of documents.entries()) project.write(`all/${1000 + at}.json`, bytes);
  const expected = jsonLines(project.run("verify", "--json", "all").stdout).map(
    ({ path: _, ...rest }) => rest,
  );
  const verifier = await createVerifier({ trust: [project.key.pem] });
  assert.deepEqual(
    documents.map((bytes) => verifier.verify(bytes)),
    expected,
  );
  assert.equal(new Set(expected.map(({ code }) => code)).size, 4);
});
