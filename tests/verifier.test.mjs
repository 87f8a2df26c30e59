// The package's main entry, in Node.

import assert from "node:assert/strict";
import { verify } from "node:crypto";
import fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import reference from "canonicalize";
import { canonicalize, createDecider, createVerifier } from "toolstamp";
import { needsSharedData, REPOSITORY, SHARED_DATA } from "./support/needs.mjs";
import { Key, manifest, Project, policy } from "./support/project.mjs";

function shared(folder) {
  const names = fs.readdirSync(join(SHARED_DATA, folder));
  assert.ok(names.length > 0);
  return names.map((name) => [name, fs.readFileSync(join(SHARED_DATA, folder, name))]);
}

test("canonicalize needs no set-up, and takes text, bytes or a value", () => {
  const text = '{"b": 1E30, "a": [4.50, "\\u20ac"]}';
  for (const source of [text, Buffer.from(text), JSON.parse(text)]) {
    assert.equal(canonicalize(source), '{"a":[4.5,"€"],"b":1e+30}');
  }
  assert.throws(() => canonicalize('{"a": 1, "a": 2}'), /duplicate key/);
  assert.throws(() => canonicalize('"\ud800"'), /line 1/);
  assert.throws(() => canonicalize({ a: Number.NaN }), /NaN/);
});

test("the reference vectors canonicalize in wasm", needsSharedData("rfc8785"), () => {
  const outputs = new Map(shared("rfc8785/output"));
  for (const [name, input] of shared("rfc8785/input"))
    assert.equal(canonicalize(input), `${outputs.get(name)}`);
  const rows = [
    ...fs
      .readFileSync(join(SHARED_DATA, "rfc8785/appendix-b.csv"), "utf8")
      .matchAll(/^([0-9a-f]{16}),(\S+)/gm),
  ];
  assert.ok(rows.length > 20);
  for (const [, bits, text] of rows)
    assert.equal(canonicalize(Buffer.from(bits, "hex").readDoubleBE().toExponential(20)), text);
});

test(
  "documents signed by another implementation get their codes in wasm",
  needsSharedData("signing"),
  async () => {
    const keys = shared("signing/trust").filter(([name]) => /\.(pub|pem)$/.test(name));
    const verifier = await createVerifier({ trust: keys.map(([, key]) => key) });
    for (const code of ["PROVENANCE_VALID", "SIGNATURE_INVALID", "UNKNOWN_SIGNER", "UNSIGNED"]) {
      for (const [name, bytes] of shared(`signing/${code}`))
        assert.equal(verifier.verify(bytes).code, code, name);
    }
  },
);

test("a verifier with no usable key is refused", async () => {
  await assert.rejects(createVerifier({ trust: [] }), /no public key/);
  await assert.rejects(createVerifier({}), /no public key/);
  await assert.rejects(createVerifier({ trust: [new Key().pem, "junk"] }), /trust\[1\]/);
  await assert.rejects(
    createDecider({ trust: [], policy: policy({ rules: [] }), manifests: {} }),
    /no public key/,
  );
});

test("signatures work with node:crypto and canonicalize both ways", () => {
  const [project, document] = [Project.create(), { "€": [1e-7, "\n"], "𝄞": null, דּ: 0.1 }];
  project.write("ours.json", document);
  project.ok("sign", "--key", project.key.save(join(project.home, "a.key")), "ours.json");
  const { signature, ...content } = JSON.parse(project.read("ours.json"));
  assert.ok(
    verify(
      null,
      Buffer.from(reference(content)),
      project.key.pem,
      Buffer.from(signature, "base64"),
    ),
  );
  project.ok("verify", project.write("theirs.json", project.key.sign(document)));
});

test("the wasm module holds nothing that signs", () => {
  const module = new WebAssembly.Module(
    fs.readFileSync(join(REPOSITORY, "pkg/dist/toolstamp.wasm")),
  );
  const names = (list) => list.map(({ name }) => name).join(" ");
  const exported = names(WebAssembly.Module.exports(module));
  assert.match(exported, /verifier_verify/);
  assert.doesNotMatch(exported, /sign|secret|private|keygen/i);
  assert.doesNotMatch(names(WebAssembly.Module.imports(module)), /sign|subtle|fetch|now|date/i);
});

test("input past a limit is refused, and the instance stays usable", async () => {
  const key = new Key();
  const nested = (depth, wrap, inner = {}) =>
    depth === 0 ? inner : nested(depth - 1, wrap, wrap(inner));
  const doubling = Object.fromEntries(
    Array.from({ length: 60 }, (_, n) => [
      n,
      { allOf: Array(2).fill({ $ref: `#/$defs/${n + 1}` }) },
    ]),
  );
  const chain = Object.fromEntries(
    Array.from({ length: 5000 }, (_, n) => [n, { $ref: `#/$defs/${n + 1}` }]),
  );
  const schemas = {
    plain: {},
    recursive: { properties: { a: { allOf: [{ $ref: "#" }] } } },
    deep: nested(95, (inner) => ({ items: inner })),
    doubling: { $ref: "#/$defs/0", $defs: { ...doubling, 60: {} } },
    chain: { $ref: "#/$defs/0", $defs: { ...chain, 5000: false } },
    long: {
      $ref: "#/$defs/4505",
      $defs: { ...Object.fromEntries(Object.entries(chain).slice(4505)), 5000: true },
    },
    pattern: { pattern: "((a{999}){999}){999}" },
    groups: { pattern: `${"(".repeat(900)}${")".repeat(900)}` },
  };
  const each = Object.entries(schemas).map(([name, input_schema]) => [
    name,
    key.sign(manifest(name, { input_schema })),
  ]);
  const rules = [{ id: "all", effect: "allow" }];
  const decider = await createDecider({
    trust: [key.pem],
    policy: policy({ rules }),
    manifests: Object.fromEntries(each),
  });
  const check = (tool, args) => decider.check({ tool, agent: "dev", arguments: args });
  for (const tool of ["doubling", "chain", "pattern", "groups"])
    assert.equal(check(tool, "a").decision, "deny", tool);
  assert.equal(check("long", 1).decision, "allow");
  assert.equal(
    check(
      "recursive",
      nested(99, (a) => ({ a })),
    ).decision,
    "allow",
  );
  assert.equal(
    check(
      "deep",
      nested(99, (inner) => [inner], 1),
    ).decision,
    "allow",
  );
  assert.match(
    check(
      "plain",
      nested(100, (a) => ({ a })),
    ).detail,
    /100 levels/,
  );
  assert.match(
    check(
      "plain",
      nested(60, (a) => [a, a]),
    ).detail,
    /8 MiB/,
  );

  const verifier = await createVerifier({ trust: [key.pem] });
  assert.match(verifier.verify(new Uint8Array(1 << 30)).detail, /8 MiB/);
  assert.match(verifier.verify("[".repeat(1e6)).detail, /100 levels/);
  assert.equal(check("plain", {}).decision, "allow");
});
