// A program that was written against the release gets the same answers from today's code.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { dirname, join } from "node:path";
import { describe, test } from "node:test";
import { jsonLines, Project } from "./support/project.mjs";
import { departures, needsRelease, release, today } from "./support/release.mjs";
import { typeErrors } from "./support/release-types.mjs";

/** The release's decision cases to which it gave a wrong answer, each with the right one. */
const CORRECTED = {
  // A 64-bit id is a valid argument, so this call now reaches the rules.
  "arguments, then scope, then rules: an inexact integer": "RULE_DENIED",
};

const call = (tool, args) => `${tool} --agent assistant --args '${JSON.stringify(args)}'`;
const MANIFEST = ".toolstamp/manifests/search.json";
const approver = "cp -R .toolstamp/trust .toolstamp/approvers";
const tamper = `cp ${MANIFEST} ~/old.json; sed -i.old 's/"fs.read"/"fs.write"/' ${MANIFEST}`;

/** Each has the status that it must end with, and what to do first. */
const COMMANDS = [
  [0, "verify"],
  [1, "verify", tamper],
  [1, "verify --require-signed-policy"],
  [0, "trust list"],
  [0, "list --agent assistant"],
  [0, "list --agent ci-1"],
  [0, "test"],
  [1, "test", "sed -i.old s/OUT_OF_SCOPE/ALLOWED/ .toolstamp/tests.json"],
  // The release did not notice that the example's approve rule had no approver.
  [0, "lint", approver],
  [1, "lint", `${approver}; sed -i.old 's/delete_/erase_/' .toolstamp/policy.json`],
  [1, `diff ~/old.json ${MANIFEST}`, tamper],
  [0, `diff ${MANIFEST} ${MANIFEST}`],
  [0, `check ${call("read_file", { path: "notes/plan.txt" })}`],
  [4, `check ${call("delete_file", { path: "notes/plan.txt" })}`],
  [2, "check read_file --agent assistant", "echo { > .toolstamp/policy.json"],
  [0, `call ${call("read_file", { path: "notes/plan.txt" })}`],
  [0, `call ${call("write_file", { path: "notes/new.txt", text: "a" })}`],
  [1, `call ${call("read_file", { path: "secrets/token.txt" })}`],
  [1, `call ${call("read_file", {})}`],
  [1, `call ${call("fetch_url", { url: "https://www.example.com/" })}`],
  [1, `call ${call("search", {})}`, tamper],
  [1, `call ${call("read_file", { path: "notes/plan.txt" })}`, "touch .toolstamp/audit"],
  [3, `call ${call("read_file", { path: "absent.txt" })}`],
  [4, `call ${call("delete_file", { path: "notes/plan.txt" })}`],
  [2, "call read_file"],
  [2, "audit verify"],
  [
    0,
    "audit replay ~/v1/evidence.jsonl --trust ~/v1/toolstamp/trust",
    "cp -R ~/v1/toolstamp/approvers .toolstamp",
  ],
  [1, "audit verify ~/v1/evidence.jsonl"],
  [1, "audit verify ~/cut.jsonl", "sed '$d' ~/v1/evidence.jsonl > ~/cut.jsonl"],
  [0, "audit show --decision deny ~/v1/evidence.jsonl"],
  [0, "audit replay --policy .toolstamp/policy.json ~/v1/evidence.jsonl"],
];

describe("the release's answers", needsRelease, () => {
  const project = new Project();
  const reset = () => {
    fs.rmSync(project.root, { recursive: true });
    fs.cpSync(join(release.folder, "examples/project"), project.root, { recursive: true });
    fs.cpSync(join(release.folder, "tests/formats/v1"), join(project.home, "v1"), {
      recursive: true,
    });
  };

  test("its commands keep their exit statuses, and every member of their JSON", () => {
    const found = COMMANDS.flatMap(([status, command, first = ""]) => {
      const [then, now] = [release, today].map((version) => {
        reset();
        const ran = version.run(project, `${first}\ntoolstamp ${command} --json`);
        // A request's file has no promised name.
        const printed = ran.stdout.replace(/\w+\.request\.json/g, "ID.request.json");
        return { status: ran.status, json: jsonLines(printed) };
      });
      assert.equal(then.status, status, command);
      return departures(then, now, command);
    });
    assert.deepEqual(found, []);
  });

  test("canonical text, signatures and the CSV export keep their bytes", () => {
    const key = project.key.save(join(project.home, "a.key"));
    for (const command of [
      `echo '{"é": 1e21, "a": [0.10, "\\\\u000f"]}' | toolstamp canon -`,
      `export SOURCE_DATE_EPOCH=1800000000; toolstamp sign --key ${key} ${MANIFEST}; cat ${MANIFEST}`,
      // Columns may be added at the end.
      "toolstamp audit export --out ~/a.csv ~/v1/evidence.jsonl >/dev/null 2>&1; cat ~/a.csv",
    ]) {
      const [then, now] = [release, today].map((version) => {
        reset();
        return version.exits(0, project, command).split(/\r?\n/);
      });
      assert.deepEqual(
        now.map((line, at) => (line.startsWith(`${then[at]},`) ? then[at] : line)),
        then,
      );
    }
  });

  test("every command and flag is still there", () => {
    const words = (version, command) => {
      const help = version.exits(0, project, `toolstamp ${command} -h`);
      const [, listed = ""] = help.match(/^Commands:\n((?: .*\n)+)/m) ?? [];
      const commands = listed.match(/(?<=^ {2})(?!help )\w+/gm) ?? [];
      return { commands, flags: help.match(/(?<=^ {2,6}(-\w, )?)--?[\w-]+/gm) };
    };
    const [pending, missing] = [[""], []];
    for (const command of pending) {
      const [then, now] = [words(release, command), words(today, command)];
      missing.push(
        ...then.flags
          .filter((flag) => !now.flags.includes(flag))
          .map((flag) => `${command} ${flag}`),
      );
      pending.push(...then.commands.map((name) => `${command} ${name}`));
    }
    assert.deepEqual([missing, pending.length], [[], 27]);
  });

  test("its decision cases get its decisions, from the binary and from Node", async () => {
    const { build, groups } = await import(join(release.folder, "tests/support/cases.mjs"));
    const [hosts, found] = [
      await Promise.all([release, today].map((one) => one.import("./node"))),
      [],
    ];
    for (const { project, calls } of groups().map(build)) {
      const opened = hosts.map(({ openGate }) =>
        openGate({ root: project.root, agent: calls[0].agent }),
      );
      const gates = await Promise.all(opened);
      for (const { name, tool, agent, text, reason } of calls) {
        const [then, now] = await Promise.all(
          gates.map((gate, at) => gate.check(tool, new hosts[at].JsonText(text))),
        );
        const args = [
          "-C",
          project.root,
          "check",
          tool,
          "--agent",
          agent,
          "--args",
          text,
          "--json",
        ];
        const native = JSON.parse(spawnSync(today.binary, args, { env: project.env }).stdout);
        assert.equal(then.reason, reason, name);
        const expected = name in CORRECTED ? { reason: CORRECTED[name] } : then;
        found.push(...departures(expected, now, name), ...departures(expected, native, name));
      }
      await Promise.all(gates.map((gate) => gate.close()));
    }
    assert.deepEqual(found, []);
  });

  test("the Node gate's methods give what they gave", async () => {
    const answers = [];
    for (const version of [release, today]) {
      reset();
      const { DeniedError, openGate } = await version.import("./node");
      const gate = await openGate({
        root: project.root,
        agent: "assistant",
        binary: version.binary,
      });
      const [plan, secret] = [{ path: "notes/plan.txt" }, { path: "secrets/token.txt" }];
      const denial = (error) => [error instanceof DeniedError, error.name, error.decision];
      const read = gate.guard("read_file", (args, context) => [args, context]);
      const asked = await gate.authorize("delete_file", plan);
      answers.push({
        tools: gate.tools(),
        guarded: [await read(plan), await read(secret).catch(denial)],
        called: [
          await gate.call("read_file", plan),
          await gate.call("read_file", secret).catch(denial),
        ],
        asked: { ...asked, approval_request: fs.existsSync(asked.approval_request) },
        closed: await gate.close(),
      });
    }
    assert.deepEqual(departures(...answers), []);
  });

  test("the package keeps its entry points, exports and types", async () => {
    const names = async (version, entry) => {
      const exported = Object.entries(await version.import(entry));
      return Object.fromEntries(exported.map(([name, value]) => [name, typeof value]));
    };
    for (const [entry, file] of Object.entries(release.exports)) {
      assert.ok(entry in today.exports, entry);
      if (!file.endsWith(".js")) continue;
      assert.deepEqual(
        departures(await names(release, entry), await names(today, entry), entry),
        [],
      );
    }
    assert.equal(typeErrors(), "");
  });

  test("the commands and code of its manual run with today's binary and package", async () => {
    const { runManual } = await import(join(release.folder, "tests/support/manual.mjs"));
    runManual(dirname(today.binary), today.folder);
  });
});

test("a departure is a member that went or changed, and not one that came or was reworded", () => {
  const then = { a: [1, { b: null }], detail: "x", confinement: ["p"] };
  const gained = { a: [1, { b: null, c: 1 }], detail: "y", confinement: ["q", "p"] };
  assert.deepEqual(departures(then, gained), []);
  for (const change of [
    { a: [2, { b: null }] },
    { a: [1, {}] },
    { a: [...then.a, 1] },
    { detail: null },
    { confinement: [] },
  ]) {
    assert.equal(departures(then, { ...then, ...change }).length, 1);
  }
});
