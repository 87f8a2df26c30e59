// A confined call that is held to its hosts, beside two other sandboxes.

import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { join } from "node:path";
import { finished } from "../tests/support/island.mjs";
import { TARGET_DIR } from "../tests/support/needs.mjs";
import { Project } from "../tests/support/project.mjs";
import { RELEASE, race, run, speedRow } from "./support.mjs";

const PEER = "@anthropic-ai/sandbox-runtime@0.0.84";

export async function confine() {
  const prefix = join(TARGET_DIR, "tools/sandbox-runtime");
  run("npm", ["install", "--prefix", prefix, "--ignore-scripts", "--prefer-offline", PEER]);
  const server = http.createServer((_, response) => response.end("hello"));
  await once(server.listen(0, "127.0.0.1"), "listening");

  const project = Project.create();
  project.policy({ rules: [{ id: "all", effect: "allow" }], network: "scope" });
  project.scope({ allow: [{ path: ".", access: "write" }, { host: "127.0.0.1" }] });
  const settings = project.write("../srt.json", {
    network: { allowedDomains: ["127.0.0.1"], deniedDomains: [] },
    filesystem: { allowWrite: ["."], denyRead: [], denyWrite: [] },
  });
  const contender =
    (expected, program, ...args) =>
    async () => {
      const ran = await finished(program, args, { cwd: project.root, env: project.env });
      assert.deepEqual([ran.status, ran.stdout], [0, expected], ran.stderr);
    };
  const both = (name, expected, command) => {
    project.tool(name, { capabilities: ["net", "fs.write"], run: { command } });
    return [
      contender(expected, RELEASE, "call", name, "--agent", "dev"),
      contender(expected, join(prefix, "node_modules/.bin/srt"), "-s", settings, "--", ...command),
    ];
  };

  const view = "--unshare-all --ro-bind / / --proc /proc --dev /dev --bind .".split(" ");
  const bubblewrap = contender("", "bwrap", ...view, project.root, "true");
  const [ours, theirs, bare] = await race(
    { rounds: 21 },
    ...both("nothing", "", ["true"]),
    bubblewrap,
  );
  const work = "A confined call with the proxy";
  speedRow(work, ours, "sandbox-runtime", theirs, 15);
  speedRow(work, ours, "bubblewrap alone", bare);

  // sandbox-runtime sets `no_proxy` for loopback, where the server is.
  const curl = [
    "curl",
    "-fsS",
    "--noproxy",
    "none.test",
    `http://127.0.0.1:${server.address().port}/`,
  ];
  const [fetched, peer] = await race({ rounds: 21 }, ...both("curl", "hello", curl));
  speedRow("The same, with one request by curl", fetched, "sandbox-runtime", peer, 1);
  server.close();
}
