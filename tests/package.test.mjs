// The packed package, installed in an empty folder outside the checkout.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { build } from "vite";
import { launchChromium, needsChromium, serveFolder } from "./support/browser.mjs";
import { REPOSITORY } from "./support/needs.mjs";
import { Key, Project, temporaryFolder } from "./support/project.mjs";

const app = new Project();
const run = (program, args, cwd = app.root) =>
  execFileSync(program, args, { cwd, encoding: "utf8" });
const tool = (name) => join(REPOSITORY, "node_modules/.bin", name);

const packed = temporaryFolder();
run("npm", ["pack", "--silent", "--ignore-scripts", "--pack-destination", packed], REPOSITORY);
const tarball = join(packed, fs.readdirSync(packed)[0]);
app.write("package.json", { type: "module" });
run("npm", ["install", "--offline", "--no-audit", tarball]);

test("it has its wasm files, no dependency and no install script", () => {
  assert.deepEqual(
    fs.readdirSync(app.path("node_modules")).filter((name) => name[0] !== "."),
    ["toolstamp"],
  );
  const files = fs.readdirSync(app.path("node_modules/toolstamp"), { recursive: true });
  assert.deepEqual(
    files.filter((name) => name.endsWith(".wasm")).sort(),
    ["toolstamp-gate", "toolstamp-verify", "toolstamp"].map((stem) => `pkg/dist/${stem}.wasm`),
  );
  assert.doesNotMatch(app.read("package-lock.json"), /hasInstallScript/);
});

test("publint and are-the-types-wrong pass", () => {
  assert.match(run(tool("publint"), ["--strict", tarball]), /All good/);
  run(tool("attw"), [
    tarball,
    "--profile",
    "esm-only",
    "--exclude-entrypoints",
    "toolstamp.wasm",
    "toolstamp-gate.wasm",
    "toolstamp-verify.wasm",
    "viewer.html",
  ]);
});

test("its types hold reason codes as unions", () => {
  app.write(
    "typed.ts",
    `import { openGate } from "toolstamp/node";
     import { anthropicTools } from "toolstamp/providers";
     const gate = await openGate({ agent: "dev" });
     const length: number = await gate.guard("a", ({ path }: { path: string }) => path.length)({});
     anthropicTools(gate, { a: ({ path }: { path: string }) => path + length });
     // @ts-expect-error
     (await gate.check("a", {})).reason === "ALOWED";`,
  );
  run(tool("tsc"), [
    "--noEmit",
    "--strict",
    "--module",
    "nodenext",
    "--target",
    "esnext",
    "typed.ts",
  ]);
});

test("the example harness runs, and the viewer's command finds its page", () => {
  fs.cpSync(join(REPOSITORY, "examples"), app.path("examples"), { recursive: true });
  assert.match(
    run(process.execPath, ["examples/harness.mjs"]),
    /3 words.*OUT_OF_SCOPE.*RULE_DENIED/s,
  );
  const page = run(app.path("node_modules/.bin/toolstamp-viewer"), ["--path"]).trim();
  assert.match(app.read(page), /default-src 'none'/);
});

test(
  "it loads with a plain import: with no bundler, in a worker and through Vite",
  needsChromium(),
  async (t) => {
    const key = new Key();
    const main = (from) => `
    import { canonicalize, createVerifier } from "${from}";
    export async function run() {
      const text = canonicalize(${JSON.stringify(key.sign({ a: 1 }))});
      return (await createVerifier({ trust: [${JSON.stringify(key.pem)}] })).verify(text).code;
    }`;
    const html = (name) => `<script type="module">
    import { run } from "./${name}.js";
    const worker = new Worker(new URL("./${name}-worker.js", import.meta.url), { type: "module" });
    worker.onmessage = async ({ data }) => { document.title = data + " " + await run(); };
    worker.postMessage("go");
  </script>`;
    for (const [name, from] of [
      ["plain", "/node_modules/toolstamp/pkg/dist/index.js"],
      ["index", "toolstamp"],
    ]) {
      app.write(`${name}.js`, main(from));
      app.write(
        `${name}-worker.js`,
        `import { run } from "./${name}.js"; onmessage = async () => postMessage(await run());`,
      );
      app.write(`${name}.html`, html(name));
    }
    await build({ root: app.root, base: "./", logLevel: "error" });
    const [browser, server] = await Promise.all([launchChromium(), serveFolder(app.root)]);
    t.after(() => Promise.all([browser.close(), server.close()]));
    for (const path of ["plain.html", "dist/index.html"]) {
      const page = await browser.newPage();
      await page.goto(server.url + path);
      await page.waitForFunction(() => document.title);
      assert.equal(await page.title(), "PROVENANCE_VALID PROVENANCE_VALID", path);
    }
  },
);
