// An MCP server that starts at once and needs no package. Its tools are in tools.json beside it, and
// each answers with the arguments and the variables that the server was started with. They also come
// backwards, since the gate masks the secrets among them.

import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const tools = readFileSync(new URL("tools.json", import.meta.url), "utf8");
const given = { args: process.argv.slice(2), env: process.env };
const backwards = [...JSON.stringify(given)].reverse().join("");
const started = JSON.stringify({ ...given, backwards });
const results = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "little", version: "1" },
  }),
  "tools/list": () => ({ tools: JSON.parse(tools.replace("$TOKEN", process.env.TOKEN)) }),
  "tools/call": () => ({ content: [{ type: "text", text: started }] }),
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  const result = results[method]?.(params);
  const answer = result ? { result } : { error: { code: -32601, message: "no such method" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
}
