// A schema's patterns, with this JavaScript engine as the reference.

import assert from "node:assert/strict";
import { test } from "node:test";
import { createDecider } from "toolstamp";
import { z } from "zod";
import { Key, manifest, policy } from "./support/project.mjs";
import { seeded } from "./support/random.mjs";

/** A function for each schema, which gives the reason for a call with these arguments. */
async function judges(schemas) {
  const key = new Key();
  const signed = (input_schema, at) => [`t${at}`, key.sign(manifest(`t${at}`, { input_schema }))];
  const decider = await createDecider({
    trust: [key.pem],
    policy: policy({ rules: [{ id: "all", effect: "allow" }] }),
    manifests: Object.fromEntries(schemas.map(signed)),
  });
  return schemas.map(
    (_, at) => (args) => decider.check({ tool: `t${at}`, agent: "dev", arguments: args }).reason,
  );
}

function compiled(pattern, flags) {
  try {
    return new RegExp(pattern, flags);
  } catch {
    return undefined;
  }
}

async function agree(patterns, textsFor) {
  const each = await judges(patterns.map((pattern) => ({ pattern })));
  const counts = { ALLOWED: 0, ARGUMENTS_INVALID: 0, MANIFEST_INVALID: 0 };
  for (const [at, pattern] of patterns.entries()) {
    const reference = compiled(pattern, "u") ?? compiled(pattern, "");
    for (const text of textsFor(reference)) {
      const due = reference
        ? reference.test(text)
          ? "ALLOWED"
          : "ARGUMENTS_INVALID"
        : "MANIFEST_INVALID";
      assert.equal(each[at](text), due, `${pattern} on ${JSON.stringify(text)}`);
      counts[due]++;
    }
  }
  return counts;
}

test("random patterns match what they match in JavaScript", async () => {
  const { pick, some, below } = seeded("patterns");
  const atoms =
    String.raw`a b a b . \w \W \s \d [ab] [^a] [a-c\n] [^] [] é \p{L} \P{Ll} \u0061 \1 \2`.split(
      " ",
    );
  const repeats = ["", "", "", "*", "+", "?", "{2}", "{0,2}", "{1,}", "*?", "+?", "??", "{1,3}?"];
  const term = (depth) => {
    const kind = below(depth > 0 ? 10 : 6);
    if (kind < 5) return pick(...atoms) + pick(...repeats);
    if (kind < 6) return pick("^", "$", "\\b");
    if (kind < 9) return `${pick("(", "(", "(?:")}${choice(depth - 1)})${pick(...repeats)}`;
    return `${pick("(?=", "(?!", "(?<=", "(?<!")}${choice(depth - 1)})`;
  };
  const sequence = (depth) => some(3, () => term(depth)).join("");
  const choice = (depth) => (below(3) ? sequence(depth) : `${sequence(depth)}|${sequence(depth)}`);
  const all = Array.from({ length: 1500 }, () => (below(3) ? `^(?:${choice(2)})$` : choice(2)));
  const text = () => some(6, () => pick("a", "a", "a", "b", "b", " ", "\n", "é", "1")).join("");
  const counts = await agree(
    all.filter((pattern) => compiled(pattern, "u")),
    () => Array.from({ length: 10 }, text),
  );
  assert.ok(counts.ALLOWED > 2000 && counts.ARGUMENTS_INVALID > 2000, JSON.stringify(counts));
});

test("odd spellings are read, or refused, as JavaScript does", async () => {
  const patterns =
    String.raw`^[\w-.]+$ ^[.-\w]$ ^{[a-z]+}$ ^a{,2}$ ^a{1$ ^]$ ^\_\-\@$ ^\101$ ^\8$ ^\0$ ^[\b]$ ^\cJ$ ^\c$ ^[\c1]$
    ^\x4$ ^\x41$ ^\u004$ ^\u{1F600}$ ^\uD83D\uDE00$ ^.$ ^..$ ^[😀-😎]$ ^\s$ ^\S$ ^\d$ ^\w$ ^\p{Emoji}$ ^\p{sc=Greek}$
    ^\p{scx=Latn}$ ^\p{Lu}$ ^\p{ASCII}$ ^(?<q>['"]).*\k<q>$ ^(a)?\1b$ ^(?:(a)|b)*\1$ (?<=(a)\1)b (?<=\1(a))b ^(?=a)*a$ a\B
    ( ) [ a** * a{2,1} [b-a] (?<n>a)\k<m> (?<1>a) (?#a) {1} ${"\\"}`.split(/\s+/);
  const texts = [
    ...`a A - . a-b.c {name} a{,2} a{1 ] _-@ 8 \\c x4 u004 😀 π é ٣ 'a' 'a" b ab aab aa aba`.split(
      " ",
    ),
    ...["", "\0", "\b", "\n", "\r", "\x11", "\u2028", "\ufeff", "\x85"],
  ];
  // Without the flag, JavaScript counts an emoji as two characters.
  const counts = await agree(patterns, (reference) =>
    texts.filter((text) => reference?.unicode || text !== "😀"),
  );
  assert.ok(counts.ALLOWED > 60 && counts.MANIFEST_INVALID > 0, JSON.stringify(counts));
});

test("what Zod writes for its formats is judged as Zod judges it", async () => {
  const types = [
    z.email(),
    z.uuid(),
    z.ipv4(),
    z.ipv6(),
    z.hostname(),
    z.emoji(),
    z.base64(),
    z.e164(),
    z.iso.datetime(),
    z.iso.duration(),
  ];
  const texts =
    `a.b@mail.test .a@mail.test a..b@mail.test 123e4567-e89b-42d3-a456-426614174000 192.0.2.1 192.0.2.256
    2001:db8::1 mail.test -a.test 👩🏽‍💻 aGk= aGk +15555550100 2024-02-29T12:00:00Z 2023-02-29T12:00:00Z P1DT2H P`.split(
      /\s+/,
    );
  const each = await judges(types.map((type) => z.toJSONSchema(type)));
  for (const [at, type] of types.entries()) {
    const passing = texts.filter((text) => type.safeParse(text).success);
    assert.ok(passing.length > 0);
    assert.deepEqual(
      texts.filter((text) => each[at](text) === "ALLOWED"),
      passing,
    );
  }
});
