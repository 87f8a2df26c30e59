// Every real tool imports, and none spoils the list for the official clients.

import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { JsonText, openGate } from "toolstamp/node";
import { parseExact, stringifyExact } from "../pkg/dist/exact.js";
import { connect } from "./support/gateway.mjs";
import { needsSharedData, SHARED_DATA } from "./support/needs.mjs";
import { withPlainServer } from "./support/plain-server.mjs";
import { Project } from "./support/project.mjs";

async function listed(t, project) {
  const lists = [];
  for (const era of ["legacy", "modern"])
    lists.push((await (await connect(t, project, era)).client.listTools()).tools);
  assert.deepEqual(...lists.map((tools) => tools.map(({ name }) => name)));
  for (const { name } of lists[0]) assert.match(name, /^[\w-]{1,64}$/);
  return lists[0];
}

test("awkward tools import, are listed, raise no alarm and judge their arguments", async (t) => {
  const { tools } = parseExact(
    fs.readFileSync(join(import.meta.dirname, "tools/awkward.json"), "utf8"),
  );
  const project = withPlainServer(stringifyExact(tools));
  assert.equal((await listed(t, project)).length, tools.length);
  project.ok("lint");
  const gate = await openGate({ root: project.root, agent: "dev" });
  t.after(() => gate.close());
  for (const { name, description } of gate.tools()) {
    const { valid, invalid } = tools.find((tool) => tool.description === description);
    const reason = async (args) =>
      (await gate.check(name, new JsonText(stringifyExact(args)))).reason;
    for (const args of valid) assert.equal(await reason(args), "ALLOWED", name);
    for (const args of invalid) assert.equal(await reason(args), "ARGUMENTS_INVALID", name);
  }
});

test(
  "the 527 tools of LiveMCPBench import and are listed",
  needsSharedData("livemcpbench"),
  async (t) => {
    const servers = parseExact(
      fs.readFileSync(join(SHARED_DATA, "livemcpbench/servers.json"), "utf8"),
    );
    const tools = Object.entries(servers).flatMap(([server, { tools }]) =>
      tools.map((tool) => ({ ...tool, name: `${server}/${tool.name}` })),
    );
    const project = withPlainServer(stringifyExact(tools));
    assert.equal((await listed(t, project)).length, 527);
    assert.doesNotMatch(project.run("lint").stdout, /INVISIBLE_TEXT|INVALID/);
  },
);

test("a schema that a client could not read spoils nothing, and lint names it", async (t) => {
  const member = (a) => ({ type: "object", properties: { a } });
  const unusable = [
    true,
    "text",
    { type: "array" },
    { type: "object", required: true },
    { type: "object", id: "old" },
    member({ type: "text" }),
    member({ $ref: "#/$defs/gone" }),
    member({ $ref: "https://schemas.test/a" }),
    member({ pattern: "^[\\w-.]$" }),
    member({ pattern: "(?i)a" }),
    member({ enum: [] }),
    member({ nullable: true }),
    {
      ...member({ $ref: "#/$defs/b" }),
      $defs: { b: { $ref: "#/$defs/c" }, c: { $ref: "#/$defs/b" } },
    },
  ];
  const usable = [
    {},
    member(true),
    member({ type: "string", nullable: true, pattern: "^(?!a)\\p{L}$" }),
    {
      ...member({ minimum: 0, exclusiveMinimum: true }),
      $schema: "http://json-schema.org/draft-04/schema#",
    },
  ];
  const project = Project.create();
  const run = { command: ["echo", '{"a": "b"}'] };
  for (const [kind, schemas] of Object.entries({ unusable, usable })) {
    for (const [at, output_schema] of schemas.entries())
      project.tool(`${kind}${at}`, { output_schema, run });
  }
  project.tool("booleans", { input_schema: { properties: { yes: true, no: false } }, run });
  project.tool("anything", { input_schema: true, run });
  const tools = await listed(t, project);
  assert.equal(tools.length, unusable.length + usable.length + 2);
  for (const { name, outputSchema } of tools)
    assert.equal(outputSchema !== undefined, name.startsWith("usable"), name);
  const { call } = await connect(t, project, "modern");
  for (const at of usable.keys())
    assert.deepEqual((await call(`usable${at}`)).structuredContent, { a: "b" });
  const named = new Set(project.run("lint").stdout.match(/\w+(?=\.json)/g));
  assert.deepEqual(named, new Set(unusable.map((_, at) => `unusable${at}`)));
});
