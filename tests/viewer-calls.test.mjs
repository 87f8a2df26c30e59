// The viewer's calls: filters, saved lists, and what a call's sheet tells.

import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { needsChromium } from "./support/browser.mjs";
import { Key, Project } from "./support/project.mjs";
import { AUDIT, GREET, KEY, sealedLog, viewerInChromium, withGate } from "./support/viewer.mjs";

describe("the viewer's calls", needsChromium(), () => {
  const open = viewerInChromium();

  test("every filter narrows the list, and stays when more is given", async (t) => {
    const [project, { page, sees, drop, press }] = [
      await sealedLog(),
      await open(t, { timezoneId: "Asia/Tokyo" }),
    ];
    await drop(project.path(AUDIT));
    const found = (number) => sees(new RegExp(`^${number} calls?$`), page.locator(".calls .title"));
    const field = (label) => page.getByLabel(label, { exact: true });
    const second = (offset) => new Date(Date.now() + offset).toISOString().replace(/:\d\d\..*/, "");
    for (const [narrow, number] of [
      [() => field("Search the calls").fill("denied"), 2],
      [() => field("Search the calls").fill("GREET allowed"), 2],
      [() => field("Decision").selectOption("Denied"), 2],
      [() => field("Outcome").selectOption("ok"), 2],
      [() => press(/PROVENANCE_DENIED/), 1],
      [() => field("From (UTC)").fill(second(3_600_000)), 0],
      [() => field("Before (UTC)").fill(second(-3_600_000)), 0],
      [() => page.locator(".timeline button").last().click(), "[1-4]"],
    ]) {
      await narrow();
      await sees("Clear all filters");
      await found(number);
      await press("Clear all filters");
      await found(4);
    }
    await field("From (UTC)").fill(second(-3_600_000));
    await field("Replay").selectOption("agrees");
    await field("Search the calls").fill("other");
    await found(1);
    await drop(project.path("seal.json"));
    await drop((await sealedLog()).path(AUDIT));
    await found(1);
    assert.equal(await field("Search the calls").inputValue(), "other");
  });

  test("calls are chosen by conversation and by person", async (t) => {
    const [project, { page, sees, drop }] = [Project.create(), await open(t)];
    for (const [conversation, person] of [
      ["c1", "ana"],
      ["c2", "ana"],
      ["c3", "ben"],
    ]) {
      project.run(
        "call",
        "a",
        "--agent",
        "dev",
        "--conversation",
        conversation,
        "--principal",
        person,
      );
    }
    await drop(project.path(AUDIT));
    await page.getByLabel("Person").selectOption("ana");
    await sees("2 calls", page.locator(".calls .title"));
    await page.getByLabel("Conversation").selectOption("c2");
    await sees("1 call", page.locator(".calls .title"));
    await page.locator("#call-0").click();
    await sees("c2", page.getByRole("dialog"));
  });

  test("the whole filtered list is saved, as the binary writes it and with no formula", async (t) => {
    const [project, { page, sees, drop, saved }] = [Project.create(), await open(t)];
    project.scope({ allow: [{ name: "*" }] });
    project.tool("a", { targets: [{ argument: "/n", type: "name" }] });
    await withGate(project, async (gate) => {
      for (let n = 0; n < 60; n++) await gate.authorize("a", { n: `=SUM("order ${n}")` });
      await gate.authorize("a", { n: "left out" });
    });
    fs.cpSync(project.path(AUDIT), project.path("@log"), { recursive: true });
    await drop(project.path("@log"));
    await page.getByLabel("Target").fill("ORDER");
    await sees("60 calls", page.locator(".calls .title"));

    const shown = project.ok("audit", "show", "--csv").trimEnd().split("\n");
    const [header, ...rows] = shown.map((row) => row.replace(/(,"\w*"){5}$/, ""));
    assert.match(rows[0], /"'=SUM\(""order 0""\)"/);
    assert.deepEqual((await saved("Save as CSV")).trimEnd().split("\n"), [
      `${header},"log","replay","problem","approved_by"`,
      ...rows.slice(0, 60).map((row) => `${row},"'@log","agrees","",""`),
    ]);
    const calls = JSON.parse(await saved("Save as JSON"));
    assert.deepEqual(
      [calls.length, calls[59].targets[0].value, calls[0].log],
      [60, '=SUM("order 59")', "@log"],
    );
  });

  test("an approved call is marked with the name that the reader gave the key", async (t) => {
    const [project, approver, { page, sees, drop, give }] = [
      Project.create(),
      new Key(),
      await open(t),
    ];
    project.policy({ rules: [{ id: "ask", effect: "approve" }] });
    project.write(".toolstamp/approvers/mallory.pub", approver.pem);
    project.tool("refund");
    await withGate(project, async (gate) => {
      await gate.authorize("refund", {});
      project.ok("approve", "--yes", "--key", approver.save(join(project.home, "a.key")));
      await gate.authorize("refund", {});
    });
    await drop(project.path(".toolstamp"), project.path(KEY));
    await sees(`approved by key ${approver.id.slice(7, 15)}`, page.locator("#call-0"));
    await give("Add approvers' keys", project.write("dana.pub", approver.pem));
    await page.getByLabel("Approved by").selectOption("dana");
    await sees("1 call", page.locator(".calls .title"));
    await page.getByText("approved by dana").click();
    await sees(`dana ${approver.id} (confirmed)`, page.getByRole("dialog"));
    await sees(`test ${project.key.id} (confirmed)`, page.getByRole("dialog"));
  });

  test("a changed document gets a diff, or the reason why there is none", async (t) => {
    const [project, { page, sees, drop, press }] = [Project.create(), await open(t)];
    const call = (tool) => project.run("call", tool, "--agent", "dev");
    const tool = (name, risk_tier) => project.tool(name, { risk_tier, run: { command: ["true"] } });
    tool("never", "high");
    project.edit(".toolstamp/manifests/never.json", "high", "low");
    call("never");
    tool("greet", "high");
    project.edit(GREET, "high", "low");
    call("greet");
    tool("greet", "high");
    call("greet");
    tool("greet", "medium");
    call("greet");
    project.edit(".toolstamp/scope.json", '"."', '"/"');
    call("greet");
    await drop(project.path(AUDIT));
    const sheet = page.getByRole("dialog");
    for (const [row, words, added] of [
      [4, "No call in this log used a valid manifest", undefined],
      [3, "Differences from the next valid manifest", /low/],
      [1, "This manifest replaced an earlier one", /medium/],
      [0, "Changes since the last valid scope", /"\/"/],
    ]) {
      await page.locator(`#call-${row}`).click();
      await sees(words, sheet);
      if (added) await sees(added, sheet.locator("ins"));
      await press("Close");
    }
  });
});
