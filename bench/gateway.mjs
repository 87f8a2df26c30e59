// A call through the gateway, beside the same call made directly.

import assert from "node:assert/strict";
import fs from "node:fs";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { withTestServer } from "../tests/support/gateway.mjs";
import { duration, RELEASE, race, row } from "./support.mjs";

/** Starts a server under the official client. `call` has it echo, through the tool `name`. */
export async function connect(project, [command, ...args], name) {
  const client = new Client({ name: "bench", version: "1" });
  const place = { cwd: project.root, env: project.env, stderr: "ignore" };
  const transport = new StdioClientTransport({ command, args, ...place });
  await client.connect(transport);
  const call = async () =>
    assert.ok(!(await client.callTool({ name, arguments: { text: "hello" } })).isError);
  return { client, call, pid: transport.pid };
}

export async function gateway() {
  const { project, command } = withTestServer();
  const both = [
    await connect(project, [RELEASE, "serve", "--agent", "dev"], "t__echo"),
    await connect(project, command, "echo"),
  ];
  const [gated, direct] = both.map(({ call }) => call);
  await gated();
  const [log, lines] = [
    fs.openSync(project.path("probe"), "a"),
    project.read(".toolstamp/audit/cli-1.jsonl"),
  ];
  // A disk that has been idle syncs more slowly, so the sync is timed between calls, as it happens.
  const syncThenDirect = () => {
    fs.writeSync(log, lines);
    fs.fdatasyncSync(log);
    return direct();
  };

  const contenders = [gated, direct, syncThenDirect];
  const [through, plain, synced] = await race({ rounds: 21, calls: 300 }, ...contenders);
  const added = through - synced;
  const peer = `direct ${duration(plain)}; with a sync ${duration(synced)}`;
  row(
    "A call through the gateway",
    duration(through),
    peer,
    `${duration(added)} added`,
    "under 300 µs",
    added < 0.3,
  );

  const [together] = await race({ rounds: 11, calls: 10 }, () =>
    Promise.all(Array.from({ length: 64 }, gated)),
  );
  const each = together / 64;
  const ratio = `${(through / each).toFixed(2)}×`;
  row(
    "64 such calls at once, each",
    duration(each),
    `one at a time, ${duration(through)}`,
    ratio,
    "faster",
    each < through,
  );
  await Promise.all(both.map(({ client }) => client.close()));
}
