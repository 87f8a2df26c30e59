// The official conformance suite, with `serve --http` as its server and a real server behind that.

import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { conformance, scenarios } from "./support/conformance.mjs";
import { needsNode } from "./support/needs.mjs";
import { Project, temporaryFolder } from "./support/project.mjs";
import { amend, importOffering, serveHttp } from "./support/team.mjs";

const REVISIONS = ["2025-11-25", "2026-07-28"];

const NO_LOGS = "a server's log goes to the operator, and not to the client";
const NO_SAMPLING = "a server is never given the model or the client's roots";
const NO_UPDATES = "a resource's updates would be words that no call asked for";
const NO_SKILLS = "an optional extension; skills are instructions that nobody has signed";
const NO_TASKS = "an optional extension; a call's outcome is recorded when its request ends";
const NOT_APPLICABLE = {
  "logging-set-level": NO_LOGS,
  "tools-call-with-logging": NO_LOGS,
  "completion-complete": "it would send what the user types to a server, with no decision",
  "tools-call-sampling": NO_SAMPLING,
  "input-required-result-basic-sampling": NO_SAMPLING,
  "input-required-result-basic-list-roots": NO_SAMPLING,
  "input-required-result-multiple-input-requests": NO_SAMPLING,
  "input-required-result-capability-check": NO_SAMPLING,
  "resources-subscribe": NO_UPDATES,
  "resources-unsubscribe": NO_UPDATES,
  "sep-2640-skills-directory": NO_SKILLS,
  "sep-2640-skills-enumeration": NO_SKILLS,
  "sep-2640-skills-manifest": NO_SKILLS,
  "tasks-lifecycle": NO_TASKS,
  "tasks-capability-negotiation": NO_TASKS,
  "tasks-wire-fields": NO_TASKS,
  "tasks-request-state-removal": NO_TASKS,
  "tasks-mrtr-input": NO_TASKS,
  "tasks-request-headers": NO_TASKS,
  "tasks-dispatch-and-envelope": NO_TASKS,
  "tasks-status-notifications": NO_TASKS,
  "tasks-required-task-error": NO_TASKS,
  "tasks-mrtr-composition": NO_TASKS,
};

const NO_TRIGGER = "no tool can change the signed lists";
/** The single checks that are not met, in scenarios that otherwise pass. */
const UNMET = {
  "sep-2575-server-rejects-undeclared-capability": NO_SAMPLING,
  "sep-2575-missing-capability-http-400": NO_SAMPLING,
  "sep-2575-server-sends-tools-list-changed-on-subscription": NO_TRIGGER,
  "sep-2575-server-sends-prompts-list-changed-on-subscription": NO_TRIGGER,
  "sep-2322-ignore-unexpected-params": "an answer counts only with its question's requestState",
};

/** The suite calls tools and prompts by fixed names, so the manifests get the server's own. */
function fixture() {
  const project = Project.create();
  importOffering(project, "s", "modern");
  for (const file of fs.readdirSync(project.path(".toolstamp/manifests"))) {
    amend(project, file.replace(".json", ""), (manifest) => {
      Object.assign(manifest, { name: manifest.run.mcp.tool, targets: [] });
      manifest.run.mcp.elicitation = true;
    });
    fs.rmSync(project.path(`.toolstamp/manifests/${file}`));
  }
  return project;
}

test("the conformance suite passes for the server", needsNode(22), async (t) => {
  const all = scenarios("server");
  const isRun = ({ versions }) => versions.some((version) => REVISIONS.includes(version));
  const unexplained = all.filter((one) => !isRun(one) && !NOT_APPLICABLE[one.name]);
  const unknown = Object.keys(NOT_APPLICABLE).filter((name) => !all.some((s) => s.name === name));
  assert.deepEqual([unexplained, unknown], [[], []]);

  const [project, missed] = [fixture(), new Set()];
  const { url } = await serveHttp(t, project, ["--agent", "dev"]);
  for (const revision of REVISIONS) {
    const reports = temporaryFolder();
    const chosen = ["--suite", "all", "--spec-version", revision, "--timeout", "120000"];
    await conformance("server", "--url", url, ...chosen, "--output-dir", reports);
    for (const { name, versions } of all) {
      if (!versions.includes(revision) || NOT_APPLICABLE[name]) continue;
      await t.test(`${name} (${revision})`, () => {
        const folder = fs.readdirSync(reports).find((one) => one.startsWith(`server-${name}-2`));
        const checks = JSON.parse(fs.readFileSync(join(reports, folder, "checks.json")));
        const failing = checks.filter(({ status }) => /FAILURE|WARNING/.test(status));
        for (const { id } of failing) missed.add(id);
        const unmet = failing.filter(({ id }) => !UNMET[id]);
        assert.deepEqual(
          unmet.map(({ id, errorMessage }) => `${id}: ${errorMessage}`),
          [],
        );
        assert.ok(checks.some(({ status }) => status === "SUCCESS"));
      });
    }
  }
  assert.deepEqual([...missed].sort(), Object.keys(UNMET).sort());
  project.ok("audit", "replay");
});
