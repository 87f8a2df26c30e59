// The audit viewer, from a file, in real Chromium.

import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { pathToFileURL } from "node:url";
import axe from "axe-core";
import { openGate } from "toolstamp/node";
import { launchChromium, needsChromium } from "./support/browser.mjs";
import { REPOSITORY } from "./support/needs.mjs";
import { Key, Project } from "./support/project.mjs";

const PAGE = pathToFileURL(join(REPOSITORY, "www/dist/viewer.html")).href;
const [AUDIT, KEY] = [".toolstamp/audit", ".toolstamp/trust/test.pub"];
const CHAIN = `${AUDIT}/cli-1.jsonl`;

/** Calls by the binary and by the Node gate, sealed in `seal.json`. */
async function sealedLog() {
  const project = Project.create();
  project.tool("greet", { risk_tier: "high", run: { command: ["echo", "hello"] } });
  project.ok("call", "greet", "--agent", "dev");
  project.run("call", "other", "--agent", "dev");
  const gate = await openGate({ root: project.root, agent: "dev" });
  await gate.guard("greet", () => "hello")({});
  project.edit(".toolstamp/manifests/greet.json", "high", "low");
  await gate.authorize("greet", {});
  await gate.close();
  project.ok(
    "audit",
    "seal",
    "--key",
    project.key.save(join(project.home, "a.key")),
    "--out",
    "seal.json",
  );
  return project;
}

describe("the viewer", needsChromium(), () => {
  let browser;
  before(async () => {
    browser = await launchChromium();
  });
  after(() => browser.close());

  /** A page that must end with no error, dialog or request. */
  async function open(t, options) {
    const [page, faults] = [await browser.newPage(options), []];
    page.on("pageerror", (error) => faults.push(error));
    page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
    page.on("dialog", (dialog) => faults.push(dialog.message()));
    page.on(
      "request",
      (request) =>
        request.url() === PAGE || request.url().startsWith("blob:") || faults.push(request.url()),
    );
    t.after(async () => {
      await page.close();
      assert.deepEqual(faults, []);
    });
    await page.goto(PAGE);
    const sees = (text, within = page) =>
      within.getByText(text).filter({ visible: true }).first().waitFor();
    const give = async (label, files) => {
      await page.locator(`input[aria-label="${label}"]`).first().setInputFiles(files);
      await page.getByText("Reading the log").waitFor({ state: "detached" });
    };
    const press = (name) => page.getByRole("button", { name }).first().click();
    const tab = (name) => page.getByRole("tab", { name }).click();
    return { page, sees, give, press, tab };
  }

  test("shows logs of the binary and of Node, and keys count only when the auditor gives them", async (t) => {
    const [project, { page, sees, give }] = [await sealedLog(), await open(t)];
    await give("Open a folder", project.path(".toolstamp"));
    await sees("the keys are unconfirmed");
    await sees("6 records in 2 chains");
    await give("Add public keys", project.path(KEY));
    await sees("Intact, but not sealed");
    await give("Open files", project.path("seal.json"));
    await sees("Intact and sealed");
    await sees("4 decisions computed again");

    await page.getByRole("grid").press("Enter");
    const detail = page.getByRole("dialog");
    assert.match(await detail.locator(".decided").innerText(), /Trusted keys signed/);
    assert.deepEqual(await detail.locator("del, ins").allInnerTexts(), ['"high"', '"low"']);
    await page.keyboard.press("Escape");
    await page.getByRole("grid").press("End");
    await page.getByRole("grid").press("Enter");
    await sees('"id": "all"', detail);
  });

  test("names each kind of tampering", async (t) => {
    const lines = (project, change) =>
      project.write(CHAIN, `${change(project.read(CHAIN).trim().split("\n")).join("\n")}\n`);
    const documents = (project) =>
      fs
        .readdirSync(project.path(`${AUDIT}/documents`))
        .map((name) => `${AUDIT}/documents/${name}`);
    const { page, sees, give } = await open(t);
    for (const [tamper, message] of [
      [(p) => p.edit(CHAIN, '"dev"', '"bob"'), "cli-1.jsonl, line 1"],
      [(p) => lines(p, ([a, b, c]) => [a, c, b]), "removed, added or reordered"],
      [(p) => lines(p, (all) => all.slice(0, 2)), "The chain was cut"],
      [(p) => fs.rmSync(p.path(CHAIN)), "The chain is gone"],
      [(p) => p.edit(CHAIN, '"other"', '"owner"'), "edited or rewritten"],
      [(p) => p.edit(CHAIN, '"deny"', '"allow"'), "Replay disagrees"],
      [(p) => p.write(documents(p)[0], "{}"), "was changed after it was stored"],
      [(p) => p.edit("seal.json", '"records": 3', '"records": 2'), "The seal cannot be used"],
    ]) {
      const project = await sealedLog();
      tamper(project);
      assert.equal(
        project.run("audit", "export", "--seal", "seal.json", "--out", "e.jsonl").status,
        1,
      );
      await give("Open files", [project.path("e.jsonl"), project.path(KEY)]);
      await sees(message);
      assert.equal(await page.locator("[data-verdict]").getAttribute("data-verdict"), "failed");
    }
  });

  test("is not reassured by an emptied log, a lost seal or an approver's seal", async (t) => {
    const [project, { sees, give }] = [await sealedLog(), await open(t)];
    await give("Open files", project.path("seal.json"));
    await give("Open a folder", project.path(AUDIT));
    await sees("It covers 6 records");
    await give("Add approvers' keys", project.path(KEY));
    await sees("The seal's key is unconfirmed");
    await give("Open files", project.write("cut.json", project.read("seal.json").slice(0, -5)));
    await sees("The seal cannot be used");
    await give("Open files", project.write("empty.jsonl", ""));
    await sees("This log holds no record");
  });

  test("explains a wrong file, and keeps the open log", async (t) => {
    const [project, { page, sees, give, press }] = [Project.create(), await open(t)];
    await give("Open files", project.write("photo.png", Buffer.from([0x89, 0x50, 0xff])));
    await sees("These files hold no audit log");
    await press("Open the sample log");
    await sees("Replay agrees");
    await give("Open files", project.key.save(project.path("mine.key")));
    await sees(/"mine.key" holds a private key/);
    await sees("Replay agrees");

    const dataTransfer = await page.evaluateHandle(() => {
      const dropped = new DataTransfer();
      dropped.items.add(new File(["{}\n"], "other.jsonl"));
      return dropped;
    });
    await page.dispatchEvent("body", "drop", { dataTransfer });
    await sees("The line is not a record");
  });

  test("markup in every field stays text, and invisible characters show", async (t) => {
    const [project, approver, { page, sees, give, tab, press }] = [
      Project.create(),
      new Key(),
      await open(t),
    ];
    const markup = "<img src=x onerror=alert(1)><b>";
    project.policy({
      agents: { "*": { max_tier: "low" } },
      rules: [{ id: markup, effect: "approve", description: markup }],
    });
    project.scope({ allow: [{ name: "*" }] });
    project.write(".toolstamp/approvers/a.pub", approver.pem);
    project.tool("a", {
      [markup]: markup,
      allowed_agents: ["*"],
      targets: [{ argument: "/n", type: "name" }],
    });
    const gate = await openGate({ root: project.root, agent: `${markup}\u202e` });
    await gate.authorize(markup, {});
    await gate.authorize("a", { n: markup });
    project.ok("approve", "--yes", "--key", approver.save(join(project.home, "a.key")));
    await gate.authorize("a", { n: markup });
    project.edit(".toolstamp/manifests/a.json", '<b>",', '<i>",');
    await gate.authorize("a", {});
    await gate.close();
    project.write(`${AUDIT}/${markup}.jsonl`, `{"kind": "${markup}"}\n`);

    const staysText = async () => {
      assert.equal(await page.locator("img, b, i").count(), 0);
      assert.doesNotMatch(await page.locator("body").textContent(), /\u202e/);
    };
    await give("Open a folder", project.path(AUDIT));
    await sees("U+202E");
    for (const row of [0, 1, 2, 3]) {
      await page.locator(`#call-${row}`).click();
      await sees(row === 1 ? approver.id : markup, page.getByRole("dialog"));
      await staysText();
      await press("Close");
    }
    await give("Add public keys", project.path(KEY));
    await tab("Verify a document");
    await give("Open a document", project.path(".toolstamp/manifests/a.json"));
    await sees("SIGNATURE_INVALID");
    await staysText();
  });

  test("filters, verifies a document and tries a policy", async (t) => {
    const [project, { page, sees, give, press, tab }] = [await sealedLog(), await open(t)];
    await give("Open a folder", project.path(AUDIT));
    const found = (text) => sees(text, page.locator(".calls"));
    await page.getByLabel("Search the calls").fill("GREET");
    await found("3 calls");
    await press(/PROVENANCE_DENIED/);
    await found("1 call");
    await page.getByLabel("Decision").selectOption("allow");
    await found("No call matches");
    await press(/Remove the filter/);
    await found("2 calls");

    await tab("Verify a document");
    await page.getByLabel("Signed document").fill(project.read(".toolstamp/scope.json"));
    await sees("Add a public key that you trust");
    await tab("Audit log");
    await press("Confirm");
    await tab("Verify a document");
    await sees("PROVENANCE_VALID");
    assert.match(
      await page.getByLabel("Canonical bytes").innerText(),
      /^\{"allow":.*"signer":"sha256:\w+"\}\n$/,
    );

    await tab("Try a policy");
    const policy = await page.getByLabel("Policy to try").inputValue();
    for (const [effect, message] of [
      ["deny", "2 of 4 calls would change"],
      ["forbid", "/rules/0/effect"],
    ]) {
      await page.getByLabel("Policy to try").fill(policy.replace("allow", effect));
      await press("Try this policy");
      await sees(message);
    }
  });

  for (const [colorScheme, width] of [
    ["light", 1280],
    ["dark", 1280],
    ["light", 360],
  ]) {
    test(`axe finds nothing serious, and nothing overflows: ${colorScheme} at ${width}`, async (t) => {
      const { page, sees, press, tab } = await open(t, {
        colorScheme,
        viewport: { width, height: 800 },
      });
      await page.evaluate(axe.source);
      for (const [act, text] of [
        [() => {}, "Check what an agent did"],
        [() => press("Open the sample log"), "By reason"],
        [() => page.locator("#call-3").click(), "Changes since the last valid manifest"],
        [() => press("Close").then(() => tab("Verify a document")), "Give a document"],
        [() => tab("Try a policy").then(() => press("Try this policy")), "would change"],
      ]) {
        await act();
        await sees(text);
        const { violations } = await page.evaluate(() => globalThis.axe.run());
        const serious = violations.filter(
          ({ impact }) => impact === "serious" || impact === "critical",
        );
        assert.deepEqual(
          serious.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`),
          [],
        );
        assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
      }
    });
  }
});
