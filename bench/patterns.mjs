// What the scope's globs add to a call through the gateway, in a tree of 100,000 files.

import assert from "node:assert/strict";
import fs from "node:fs";
import { withTestServer } from "../tests/support/gateway.mjs";
import { connect } from "./gateway.mjs";
import { duration, RELEASE, race, row, run } from "./support.mjs";

const GLOBS = [
  { glob: "**/.env*", except: ["**/.env.example"] },
  { glob: "**/*.pem" },
  { glob: "**/*.key" },
];

/** 10,000 folders of 10 files. One file in 2,000 is denied. */
function plant(project) {
  for (let n = 0; n < 100_000; n++) {
    const folder = project.path(`tree/${Math.floor(n / 1000)}/${Math.floor(n / 10)}`);
    if (n % 10 === 0) fs.mkdirSync(folder, { recursive: true });
    fs.writeFileSync(`${folder}/module-${n}.${n % 2000 === 0 ? "pem" : "js"}`, "");
  }
}

async function served(deny) {
  const { project } = withTestServer();
  const echo = JSON.parse(project.read(".toolstamp/manifests/t__echo.json"));
  project.tool("t__echo", { ...echo, capabilities: ["fs.write"] });
  project.tool("noop", { capabilities: ["fs.write"], run: { command: ["true"] } });
  project.scope({ allow: [{ path: ".", access: "write" }], deny });
  if (deny.length > 0) plant(project);
  const { client, call } = await connect(project, [RELEASE, "serve", "--agent", "dev"], "t__echo");
  return {
    client,
    server: call,
    command: async () => assert.ok(!(await client.callTool({ name: "noop" })).isError),
    alone: () => run(RELEASE, ["-C", project.root, "call", "noop", "--agent", "dev"]),
  };
}

export async function patterns() {
  const [large, plain] = [await served(GLOBS), await served([])];
  for (const [work, way, calls] of [
    ["Globs in 100,000 files: a gateway call to a server", "server", 100],
    ["The same, to a command", "command", 10],
    ["The same, by `toolstamp call`, which has no index", "alone", 1],
  ]) {
    const [ours, base] = await race({ rounds: 11, calls }, large[way], plain[way]);
    const [added, most] = [ours - base, way === "alone" ? 500 : 5];
    const peer = `no globs, ${duration(base)}`;
    row(work, duration(ours), peer, `${duration(added)} added`, `under ${most} ms`, added < most);
  }
  await Promise.all([large.client.close(), plain.client.close()]);
}
