// The official conformance suite, with Toolstamp as the client of its servers.

import assert from "node:assert/strict";
import fs from "node:fs";
import { join, relative } from "node:path";
import { test } from "node:test";
import { conformance, scenarios } from "./support/conformance.mjs";
import { needsNode } from "./support/needs.mjs";
import { temporaryFolder } from "./support/project.mjs";

const REVISIONS = ["2025-03-26", "2025-11-25", "2026-07-28"];
const CLIENT = relative(".", join(import.meta.dirname, "support/conformance-client.mjs"));

const NO_MACHINE_GRANT = "an optional extension; a machine sends a header from a variable instead";
const NO_SKILLS = "an optional extension; skills are instructions that nobody has signed";
const NOT_APPLICABLE = {
  "elicitation-sep1034-client-defaults": "Toolstamp shows no forms, so it fills in no defaults",
  "sep-2322-client-request-state": "it needs answers, and `toolstamp call` shows no forms",
  "auth/client-credentials-basic": NO_MACHINE_GRANT,
  "auth/client-credentials-jwt": NO_MACHINE_GRANT,
  "auth/wif-jwt-bearer": NO_MACHINE_GRANT,
  "auth/enterprise-managed-authorization":
    "an optional extension, for a client with single sign-on",
  "auth/dpop": "an optional extension; Toolstamp uses bearer tokens",
  "auth/dpop-nonce": "an optional extension; Toolstamp uses bearer tokens",
  "sep-2640-client-no-prefetch": NO_SKILLS,
  "sep-2640-client-verify-digest": NO_SKILLS,
  "sep-2640-client-verify-frontmatter": NO_SKILLS,
  "sep-2640-client-verify-size": NO_SKILLS,
};

/** Where the right outcome is a refusal, what the user is told. */
const REFUSALS = {
  "auth/scope-retry-limit": /403 Forbidden/,
  "auth/resource-mismatch": /metadata .* is unusable/,
  "auth/iss-supported-missing": /missing required issuer/,
  "auth/iss-wrong-issuer": /issuer mismatch/,
  "auth/iss-unexpected": /issuer mismatch/,
  "auth/iss-normalized": /issuer mismatch/,
  "auth/metadata-issuer-mismatch": /issuer mismatch/,
};

test("the conformance suite passes for the client", needsNode(22), async (t) => {
  const all = scenarios("client");
  const isRun = ({ versions }) => versions.some((version) => REVISIONS.includes(version));
  const unexplained = all.filter((one) => !isRun(one) && !NOT_APPLICABLE[one.name]);
  const unknown = Object.keys(NOT_APPLICABLE).filter((name) => !all.some((s) => s.name === name));
  assert.deepEqual([unexplained, unknown], [[], []]);

  for (const revision of REVISIONS) {
    const reports = temporaryFolder();
    const { output } = await conformance(
      ...[
        "client",
        "--suite",
        "all",
        "--spec-version",
        revision,
        "--timeout",
        "900000",
        "--verbose",
      ],
      ...["--command", `node ${CLIENT} ${reports} ${Object.keys(NOT_APPLICABLE)}`],
    );
    const summary = output.split("SUITE SUMMARY").at(-1);
    for (const { name, versions } of all) {
      if (!versions.includes(revision) || NOT_APPLICABLE[name]) continue;
      await t.test(`${name} (${revision})`, () => {
        const report = fs.readFileSync(join(reports, encodeURIComponent(name)), "utf8");
        assert.match(report, REFUSALS[name] ?? /^done$/);
        assert.match(summary, new RegExp(`^✓ ${name}: [1-9]\\d* passed`, "m"));
      });
    }
  }
});
