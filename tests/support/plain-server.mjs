// A project with an MCP server that uses no SDK, so that it can list what an SDK would refuse and
// keep every digit of a number.

import { importServer } from "./gateway.mjs";
import { Project } from "./project.mjs";

/** No double holds it. */
export const ID = 725653563933458433n;

/** `image` gives a caption, an image and a sound. Any other tool gives back its arguments. */
async function serve() {
  const tools = (await import("node:fs")).readFileSync(process.argv[2], "utf8");
  const content = [
    { type: "text", text: "A chart." },
    { type: "image", data: "aGk=", mimeType: "image/png" },
    { type: "audio", data: "aGk=", mimeType: "audio/wav" },
  ];
  for await (const line of (await import("node:readline")).createInterface(process.stdin)) {
    const { id, method, params } = JSON.parse(line.replace(/-?\d{16,}/g, '"digits:$&"'));
    const results = {
      initialize: {
        protocolVersion: "2025-06-18",
        capabilities: { tools: {} },
        serverInfo: { name: "plain", version: "1" },
      },
      "tools/call":
        params?.name === "image"
          ? { content }
          : { content: [], structuredContent: params?.arguments },
    };
    const result =
      method === "tools/list"
        ? `{"tools":${tools}}`
        : JSON.stringify(results[method])?.replace(/"digits:(-?\d+)"/g, "$1");
    const answer = result ? `"result":${result}` : '"error":{"code":-32601,"message":"unknown"}';
    if (id !== undefined) console.log(`{"jsonrpc":"2.0","id":${JSON.stringify(id)},${answer}}`);
  }
}

/** The server is imported as `p`. `tools` is a list, or its JSON text on one line. */
export function withPlainServer(tools) {
  const project = Project.create();
  project.write("server/tools.json", typeof tools === "string" ? tools : JSON.stringify(tools));
  project.write("server/main.mjs", `await (${serve})();`);
  importServer(project, "p", process.execPath, "server/main.mjs", "server/tools.json");
  return project;
}
