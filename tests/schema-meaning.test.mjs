// A schema means the same after `import` as before it.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { openGate } from "toolstamp/node";
import { openaiTools } from "toolstamp/providers";
import { needsPython, PYTHON } from "./support/needs.mjs";
import { Project } from "./support/project.mjs";

/** Imports and signs a tool `tN` for each schema of the argument `a`. */
async function imported(t, schemas) {
  const project = Project.create();
  const tool = (a, at) => ({ name: `t${at}`, inputSchema: { type: "object", properties: { a } } });
  const report = project.ok(
    "import",
    "--agent",
    "dev",
    "--from",
    project.write("tools.json", schemas.map(tool)),
  );
  project.ok(
    "sign",
    "--key",
    project.key.save(join(project.home, "a.key")),
    ".toolstamp/manifests",
  );
  const gate = await openGate({ root: project.root, agent: "dev" });
  t.after(() => gate.close());
  const takes = async (at, a) => (await gate.authorize(`t${at}`, { a })).reason === "ALLOWED";
  const shown = (at) =>
    openaiTools(gate, { [`t${at}`]: () => {} }).tools[0].function.parameters.properties.a;
  return { project, report, takes, shown };
}

test("fractions, large bounds and nullable hold exactly, and are shown as written", async (t) => {
  const rows = [
    [{ maximum: 0.25, default: 0.1 }, [0.25, -1], [0.25000000000000006, 0.9, 1]],
    [{ exclusiveMinimum: -0.5 }, [-0.49], [-0.5, -0.9]],
    [{ multipleOf: 0.01 }, [0.07, 19.99, 3], [0.075]],
    [{ enum: [0.5, 0.1 + 0.2] }, [0.5, 0.1 + 0.2], [0.3, { $units: 5, $places: 1 }]],
    [{ not: { const: 1e-7 } }, [0], [1e-7]],
    [{ oneOf: [{ maximum: 0.5 }, { minimum: 0.25 }] }, [0.1, 0.9], [0.3]],
    [{ maximum: 1e18 }, [10n ** 18n], [10n ** 18n + 1n]],
    [{ type: "string", nullable: true }, [null, "a"], [1]],
    [{ type: "string", enum: ["a"], nullable: true }, [null], ["b"]],
    [{ type: "string", nullable: false }, ["a"], [null]],
  ];
  const { project, report, takes, shown } = await imported(
    t,
    rows.map(([schema]) => schema),
  );
  assert.doesNotMatch(report, /dropped|changed/);
  for (const [at, [schema, good, bad]] of rows.entries()) {
    assert.deepEqual(shown(at), schema);
    for (const a of [...good, ...bad])
      assert.equal(await takes(at, a), good.includes(a), `${at}: ${a}`);
  }
  const kind = (name) => JSON.parse(project.read(`.toolstamp/manifests/${name}.json`)).kind;
  assert.deepEqual([kind("t0"), kind("t7")], ["toolstamp/manifest/v2", "toolstamp/manifest/v1"]);
  project.ok("audit", "replay");
});

test("a fraction is read only in the kind that an older verifier refuses", async () => {
  const project = Project.create();
  project.tool("t", { input_schema: { maximum: { $units: 25, $places: 2 } } });
  const digest = `sha256:${"0".repeat(64)}`;
  project.tool("u", { handler: { definition: digest, pins: {} } });
  project.tool("v", { handler: "the author's own note" });
  const reason = (tool) =>
    JSON.parse(project.run("check", tool, "--agent", "dev", "--json").stdout).reason;
  assert.deepEqual(["t", "u", "v"].map(reason), [
    "MANIFEST_INVALID",
    "MANIFEST_INVALID",
    "ALLOWED",
  ]);
});

const PATTERNS =
  String.raw`^\w+$ ^\W+$ ^\d+$ ^\S+$ ^[^]]+$ ^[]a]+$ ^[a-z]{,5}$ ^[\w.-]+$ \bé \Bé ^.+$
  ^(?!_)\w+$ ^\w+\Z (?i)^josé$ (?m)^b$ ^(?P<x>.)(?P=x)$ ^[^\d\s]+$ ^\a$`.split(/\s+/);
const TEXTS = [
  "José",
  "abc",
  "abcdef",
  "",
  "]a",
  "٣4",
  "é",
  "aa",
  "हिन्दी",
  "x²",
  "a\rb",
  "a\nb",
  "abc\n",
  "_a",
  "a\u00a0",
  "\ufeff",
  "\x07",
  "—",
];

/** What Pydantic says of each, or else Python's `re`. */
const REFERENCE = `
import json, re, sys, pydantic_core as core
def finder(pattern):
    try: return core.SchemaValidator(core.core_schema.str_schema(pattern=pattern)).isinstance_python
    except core.SchemaError: return re.compile(pattern).search
patterns, texts = json.load(sys.stdin)
print(json.dumps([[bool(finder(p)(t)) for t in texts] for p in patterns]))`;

test("a pattern from Pydantic means what it means there", needsPython(), async (t) => {
  const due = JSON.parse(
    execFileSync(PYTHON, ["-c", REFERENCE], { input: JSON.stringify([PATTERNS, TEXTS]) }),
  );
  const { takes, shown } = await imported(
    t,
    PATTERNS.map((pattern) => ({ title: "A", pattern })),
  );
  for (const [at, pattern] of PATTERNS.entries()) {
    assert.equal(shown(at).pattern, pattern);
    for (const [index, text] of TEXTS.entries()) {
      assert.equal(await takes(at, text), due[at][index], `${pattern} ${JSON.stringify(text)}`);
    }
  }
});

test("import reads Python's own spellings, and says what it cannot know or keep", async (t) => {
  const schemas = ["^[^]]+$", "^[a-z]{,5}$", "^\\w+$"].map((pattern) => ({ pattern }));
  const { report, takes } = await imported(t, [...schemas, { title: "A", pattern: "^[a-z&&b]$" }]);
  assert.deepEqual(
    [await takes(0, "abc"), await takes(1, "abc"), await takes(2, "José")],
    [true, true, false],
  );
  assert.match(report, /t2.*\n.*read as JavaScript's.*start it with \(\?u\)/);
  assert.match(report, /t3.*\n.*dropped.*operation on classes/);
});
