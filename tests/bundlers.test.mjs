// The package inside a bundle that is moved away from node_modules, with no file copied by hand.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { promisify } from "node:util";
import { createContext, runInContext } from "node:vm";
import { buildSync } from "esbuild";
import { BINARY, needs, REPOSITORY } from "./support/needs.mjs";
import { Project, temporaryFolder } from "./support/project.mjs";

const INSTALLED = join(REPOSITORY, "target/tools/bundlers/lib/node_modules");
const needsBundlers = () => needs(fs.existsSync(INSTALLED), "webpack and Next.js");

const WORK = `
import { canonicalize } from "toolstamp";
import { openGate } from "toolstamp/node";
export async function work() {
  const gate = await openGate({ agent: "dev" });
  const guarded = await gate.guard("greet", () => "guarded")({});
  const { stdout } = await gate.call("echo", {});
  await gate.close();
  return [canonicalize({ b: 1, a: 2 }), guarded, stdout.trim()].join(" ");
}`;
const DONE = '{"a":2,"b":1} guarded ran';

function application(files) {
  const app = Project.create();
  app.tool("greet", {});
  app.tool("echo", { run: { command: ["echo", "ran"] } });
  for (const name of ["package.json", "pkg/dist"]) {
    fs.cpSync(join(REPOSITORY, name), app.path(`node_modules/toolstamp/${name}`), {
      recursive: true,
    });
  }
  const main = 'import { work } from "./work.mjs"; work().then(console.log);';
  for (const file of Object.entries({ "work.mjs": WORK, "main.mjs": main, ...files }))
    app.write(...file);
  Object.assign(app.env, { TOOLSTAMP_ROOT: app.root, TOOLSTAMP_BIN: BINARY });
  return app;
}

function runAlone(app, file) {
  fs.rmSync(app.path("node_modules"), { recursive: true });
  const options = { cwd: app.home, env: app.env, encoding: "utf8", timeout: 60_000 };
  return execFileSync(process.execPath, [file], options).trim();
}

for (const [format, name] of [
  ["esm", "out.mjs"],
  ["cjs", "out.cjs"],
]) {
  test(`esbuild, as ${format}`, () => {
    const [app, outfile] = [application(), join(temporaryFolder(), name)];
    const entryPoints = [app.path("main.mjs")];
    const { warnings } = buildSync({
      entryPoints,
      bundle: true,
      platform: "node",
      format,
      outfile,
    });
    assert.deepEqual(warnings, []);
    assert.equal(runAlone(app, outfile), DONE);
  });
}

test("webpack", needsBundlers(), async () => {
  const [app, path] = [application(), temporaryFolder()];
  const webpack = promisify(createRequire(`${INSTALLED}/`)("webpack"));
  const optimization = { minimize: false };
  const config = { mode: "production", target: "node", context: app.root, optimization };
  const stats = await webpack({ ...config, entry: "./main.mjs", output: { path } });
  assert.deepEqual([stats.hasErrors(), stats.hasWarnings()], [false, false], String(stats));
  assert.equal(runAlone(app, join(path, "main.js")), DONE);
});

test("Next.js", { ...needsBundlers(), timeout: 300_000 }, async (t) => {
  const app = application({
    "package.json": { type: "module" },
    "next.config.mjs": 'export default { turbopack: { root: "/" } };',
    "app/route.js": `import { work } from "../work.mjs";
      export const dynamic = "force-dynamic";
      export const GET = async () => new Response(await work());`,
  });
  for (const name of ["next", "react", "react-dom"]) {
    fs.symlinkSync(join(INSTALLED, name), app.path(`node_modules/${name}`));
  }
  const next = join(INSTALLED, "next/dist/bin/next");
  const options = { cwd: app.root, env: { ...app.env, NEXT_TELEMETRY_DISABLED: "1" } };
  execFileSync(process.execPath, [next, "build"], {
    ...options,
    encoding: "utf8",
    timeout: 240_000,
  });
  fs.rmSync(app.path("node_modules/toolstamp"), { recursive: true });

  const server = spawn(process.execPath, [next, "start", "-H", "127.0.0.1", "-p", "0"], options);
  t.after(() => server.kill() && once(server, "exit"));
  let address;
  for await (const line of createInterface(server.stdout)) {
    address ??= line.match(/http:\/\/127\.0\.0\.1:\d+/)?.[0];
    if (line.includes("Ready")) break;
  }
  assert.equal(await (await fetch(address, { signal: t.signal })).text(), DONE);
});

/** A bundle for the browser, and the packed parts of the wasm that went into it. */
function browserBundle(contents) {
  const stdin = { contents, resolveDir: REPOSITORY };
  const options = { stdin, bundle: true, write: false, metafile: true, globalName: "app" };
  const { outputFiles, metafile } = buildSync(options);
  const { inputs } = Object.values(metafile.outputs)[0];
  const used = Object.keys(inputs).filter((file) => inputs[file].bytesInOutput > 0);
  return {
    code: outputFiles[0].text,
    parts: used.flatMap((file) => file.match(/(\w+)\.packed/)?.[1] ?? []),
  };
}

test("a bundle holds only the part of the wasm that it uses", () => {
  const parts = (name) => browserBundle(`export { ${name} } from "toolstamp"`).parts;
  const names = ["canonicalize", "createVerifier", "createDecider", "openAuditLog"];
  assert.deepEqual(names.map(parts), [["canonical"], ["verify"], ["gate"], ["audit"]]);
});

test("where code may not compile wasm, loadWasm takes a module", async () => {
  const { code } = browserBundle('export * from "toolstamp"');
  const project = Project.create();
  const policy = project.read(".toolstamp/policy.json");
  for (const file of ["toolstamp.wasm", "toolstamp-gate.wasm"]) {
    const globals = { TextEncoder, TextDecoder, atob, Blob, Response, DecompressionStream };
    const context = createContext(globals, { codeGeneration: { wasm: false } });
    const app = runInContext(`${code}; app`, context);
    const options = { trust: [project.key.pem], policy, manifests: {} };
    await assert.rejects(app.createDecider(options), /pass toolstamp\/toolstamp.wasm to loadWasm/);

    const module = new WebAssembly.Module(fs.readFileSync(join(REPOSITORY, "pkg/dist", file)));
    // Such a runtime links what it has compiled itself, which Node's switch also forbids.
    context.WebAssembly = { __proto__: WebAssembly, compile: () => assert.fail("it compiled") };
    await app.loadWasm(module);
    assert.equal(app.canonicalize('{"b":1,"a":2}'), '{"a":2,"b":1}');
    const call = { tool: "a", agent: "dev", arguments: {} };
    assert.equal((await app.createDecider(options)).check(call).reason, "UNKNOWN_TOOL");
  }
});
