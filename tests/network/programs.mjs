// Real programs work through the proxy, told nothing but which certificate to trust.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { importServer } from "../support/gateway.mjs";
import { finished } from "../support/island.mjs";
import { BINARY, needs, which } from "../support/needs.mjs";
import { files, hosts, NODE, projectWith, script } from "./setting.mjs";

const about = "import sys; print(sys.executable, sys.prefix, sys.base_prefix, sep='\\n', end='')";
const [python, ...prefixes] = String(execFileSync("python3", ["-c", about])).split("\n");
const run = { paths: [NODE, ...prefixes.map((path) => ({ path, access: "read" }))] };

const PUBLISH = `
  git init -q work; echo cloned > work/file; git -C work add .
  git -C work -c user.name=Test -c user.email=test@good.test commit -qm first
  git clone -q --bare work repository.git; git -C repository.git update-server-info

  mkdir -p package npm; echo 'console.log("from npm")' > package/index.js
  echo '{"name": "sample", "version": "1.0.0"}' > package/package.json; tar czf sample.tgz package
  echo '{"name": "sample", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "sample",
    "version": "1.0.0", "dist": {"tarball": "https://good.test/sample.tgz"}}}}' > npm/sample

  info=sample-1.0.dist-info wheel=sample-1.0-py3-none-any.whl; mkdir -p $info simple/sample
  echo 'print("from pip")' > sample.py; touch $info/RECORD
  printf 'Metadata-Version: 2.1\\nName: sample\\nVersion: 1.0\\n' > $info/METADATA
  printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n' > $info/WHEEL
  ${python} -m zipfile -c $wheel sample.py $info
  echo "<!DOCTYPE html><a href='/$wheel'>$wheel</a>" > simple/sample/index.html`;
execFileSync("sh", ["-ec", PUBLISH], { cwd: files, env: { PATH: process.env.PATH, HOME: files } });

const HELLO = "hello from 127.0.0.2\n";
const fetching = (url) => `node -e 'fetch("${url}").then((r) => r.text()).then(console.log)'`;
const urllib = (url) =>
  `${python} -c 'import urllib.request as r; print(r.urlopen("${url}").read().decode())'`;

for (const [name, text, expected, port = 443] of [
  ["curl", "curl -sS https://good.test/; echo", HELLO],
  ["git", "git clone -q https://good.test/repository.git; cat repository/file", "cloned\n"],
  [
    "pip",
    `${python} -m pip install -q --index-url https://good.test/simple --target . sample; ${python} sample.py`,
    "from pip\n",
  ],
  [
    "npm",
    "npm install --silent --prefix . --registry https://good.test/npm/ sample; node -r sample -e 0",
    "from npm\n",
  ],
  ["Python's urllib", urllib("https://good.test/"), HELLO],
  ["Python's urllib, on another port", urllib("http://good.test:8080/"), HELLO, 8080],
  ["Node's fetch", fetching("https://good.test/"), HELLO],
  [
    "Node's fetch, in a version that knows no proxy",
    `env -u NODE_USE_ENV_PROXY ${fetching("https://good.test/")}`,
    HELLO,
  ],
  [
    "a client that leaves TLS to its proxy",
    `node -e 'http.get(process.env.https_proxy, { path: "https://good.test/", agent: new http.Agent() },
      (r) => r.on("data", (text) => console.log(String(text))))'`,
    HELLO,
  ],
]) {
  test(`${name} works unchanged`, async () => {
    const ran = await script(projectWith(), text, { run });
    assert.equal(ran.stdout, expected, `${ran.error}\n${ran.stderr}`);
    assert.deepEqual(hosts(ran), [`+good.test:${port}`]);
  });
}

const server = which("mcp-server-fetch");

test(
  "the official fetch server, which checks addresses itself, works",
  needs(server, "mcp-server-fetch"),
  async () => {
    const project = projectWith();
    importServer(project, "f", server, "--ignore-robots-txt");
    const fetched = async (url) => {
      const args = [
        "call",
        "f__fetch",
        "--agent",
        "dev",
        "--json",
        "--args",
        JSON.stringify({ url, raw: true }),
      ];
      return JSON.parse(
        (await finished(BINARY, args, { cwd: project.root, env: project.env })).stdout,
      );
    };
    assert.match((await fetched("http://good.test/")).stdout, /hello from 127\.0\.0\.2/);
    const redirected = await fetched("http://good.test/redirect?to=https://other.test/");
    assert.match(redirected.stdout, /refused other\.test/);
    assert.match(hosts(redirected).join(" "), /^\+good\.test:80 -other\.test/);
  },
);
