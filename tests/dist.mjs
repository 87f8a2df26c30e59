// Installs each piece that `scripts/dist` has built, outside the checkout and with no Rust on PATH,
// and does the README's work with it.

import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { delimiter, join } from "node:path";
import { test } from "node:test";
import { blocks, runManual } from "./support/manual.mjs";
import { REPOSITORY } from "./support/needs.mjs";
import { Project } from "./support/project.mjs";
import { openRegistry } from "./support/registry.mjs";

const DIST = join(REPOSITORY, "dist");
const pieces = (pattern) => fs.globSync(pattern, { cwd: DIST }).map((name) => join(DIST, name));

/** The machine's own, less any folder that holds Rust or a Toolstamp. */
const PATH = process.env.PATH.split(delimiter)
  .filter(
    (folder) => !["cargo", "rustc", "toolstamp"].some((name) => fs.existsSync(join(folder, name))),
  )
  .join(delimiter);
const PYTHON = execFileSync("python3", ["-c", "import sys; print(sys.executable, end='')"]);

function newPlace() {
  const place = new Project();
  place.env.PATH = PATH;
  place.write("package.json", { type: "module" });
  const options = { cwd: place.root, env: place.env, encoding: "utf8" };
  place.attempt = (script) => spawnSync("bash", ["-ec", script], options);
  place.sh = (script) => execFileSync("bash", ["-ec", script], options);
  return place;
}

const CALL = `toolstamp init >&2; echo Hello. >a.txt`;

test("the commands of the manual install all three, and the README works with them", () => {
  const place = newPlace();
  fs.cpSync(DIST, place.root, { recursive: true });
  assert.equal(place.attempt("command -v cargo rustc toolstamp").stdout, "");
  const install = blocks("docs/install.md").filter(({ tag }) => tag === "sh release");
  place.env.npm_config_offline = "true";
  place.sh(
    `"${PYTHON}" -m venv venv; . venv/bin/activate\n${install.map(({ text }) => text).join("")}`,
  );
  const folders = [
    join(place.home, ".local/bin"),
    place.path("node_modules/.bin"),
    place.path("venv/bin"),
  ];
  for (const folder of folders) {
    const installed = {
      python: place.path("venv/bin/python"),
      path: place.env.PATH,
      pages: ["README.md"],
    };
    runManual(folder, place.path("node_modules/toolstamp"), installed);
  }
  assert.match(place.sh("shasum -a 256 -c SHA256SUMS"), /^(toolstamp-.*: OK\n){4}$/);
});

test("the binary is static, and finds a host by name", {
  skip: process.platform !== "linux",
}, async (t) => {
  const place = newPlace();
  await openRegistry(t, place);
  const url = place.env.npm_config_registry.replace("127.0.0.1", "localhost");
  place.sh(`tar -xzf "${pieces("*.tar.gz")}" --strip-components=1`);
  assert.match(place.sh("ldd toolstamp 2>&1 || true"), /statically linked|not a dynamic/);
  place.sh("./toolstamp init");
  const { stderr } = place.attempt(`./toolstamp import --name a --agent dev --url ${url}`);
  assert.match(stderr, /404/);
});

test("npm picks the platform's package, for npx and for gate.call", async (t) => {
  const place = newPlace();
  const registry = await openRegistry(t, place);
  for (const tarball of pieces("*.tgz")) registry.packed(fs.readFileSync(tarball));
  place.sh("npm install --no-audit --ignore-scripts toolstamp");
  place.sh(`npx ${CALL}`);
  assert.equal(place.attempt("npx toolstamp check other --agent dev").status, 1);
  place.write(
    "call.js",
    `import { openGate } from "toolstamp/node";
     const gate = await openGate({ agent: "dev" });
     console.log((await gate.check("read_file", { path: "a.txt" })).reason);
     console.log((await gate.call("read_file", { path: "a.txt" }).catch(String)).stdout ?? "no binary");`,
  );
  assert.equal(place.sh("node call.js"), "ALLOWED\nHello.\n\n");

  await t.test("a signal reaches the binary", async () => {
    const options = { cwd: place.root, env: place.env };
    const child = spawn("node_modules/.bin/toolstamp", ["serve", "--agent", "dev"], options);
    child.stdin.write('{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n');
    await once(child.stdout, "data");
    child.kill("SIGTERM");
    assert.deepEqual(await once(child, "close"), [0, null]);
  });

  await t.test(
    "a client is not told a name that only npx finds, and doctor warns of the place",
    () => {
      place.sh("npx toolstamp adopt --hooks claude; npx toolstamp review --yes");
      assert.match(place.read(".claude/settings.json"), /node_modules\/@toolstamp\//);
      assert.match(place.attempt("npx toolstamp doctor").stdout, /inside the project/);
    },
  );

  await t.test("without that package the library works, and a binary on PATH is used", () => {
    const elsewhere = join(place.home, "bin");
    fs.renameSync(
      place.path(`node_modules/@toolstamp/${process.platform}-${process.arch}`),
      elsewhere,
    );
    assert.equal(place.sh("node call.js"), "ALLOWED\nno binary\n");
    const { status, stderr } = place.attempt("npx toolstamp list");
    assert.deepEqual([status, /install @toolstamp\//.test(stderr)], [2, true]);
    assert.match(place.sh(`PATH="$PATH:${elsewhere}" npx toolstamp --version`), /^toolstamp \d/);
  });
});

test("the wheel is abi3 and typed, and its module finds its binary", () => {
  const [place, [wheel]] = [newPlace(), pieces("*-abi3-*.whl")];
  place.sh(
    `"${PYTHON}" -m venv venv; venv/bin/pip install --no-index "${wheel}"; venv/bin/${CALL}`,
  );
  place.write(
    "call.py",
    `import toolstamp\nprint(toolstamp.Gate(agent="dev").call("read_file", {"path": "a.txt"}).stdout)`,
  );
  assert.equal(place.sh("venv/bin/python call.py"), "Hello.\n\n");
  place.sh(`venv/bin/pip install --no-index --target packages "${wheel}"`);
  assert.equal(place.sh("PYTHONPATH=packages venv/bin/python -S call.py"), "Hello.\n\n");
  assert.equal(fs.globSync("venv/**/toolstamp/py.typed", { cwd: place.root }).length, 1);
});
