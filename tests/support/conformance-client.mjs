// What the conformance suite starts as its client: a user at the command line, who imports the
// server, signs the drafts, calls each tool, and logs in whenever Toolstamp says to.
// Its arguments are a folder for its report, the scenarios to leave out, and the server's URL.

import fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { withBrowser } from "./consent.mjs";
import { Project } from "./project.mjs";

const [reports, leftOut, url] = process.argv.slice(2);
const scenario = process.env.MCP_CONFORMANCE_SCENARIO;
if (leftOut.split(",").includes(scenario)) process.exit(0);

const project = withBrowser(Project.create());
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const manifest = (name) => JSON.parse(project.read(`.toolstamp/manifests/${name}.json`));
const app = [];
if (scenario === "auth/basic-cimd") {
  app.push("--client-id", "https://conformance-test.local/client-metadata.json");
} else if (context.client_secret) {
  project.env.SECRET = context.client_secret;
  app.push("--client-id", context.client_id, "--client-secret-env", "SECRET");
}

let logins = 0;
function run(...args) {
  const ran = project.run(...args);
  const advice = ran.stderr.match(/run: toolstamp login '(.*?)'(?: --scope '(.*)')?/);
  if (!advice || logins++ === 2) return ran;
  project.ok("login", advice[1], ...app, ...(advice[2] ? ["--scope", advice[2]] : []));
  return run(...args);
}

function argumentsFor({ input_schema, annotations, run: { mcp } }) {
  if (mcp.method === "resources/read") return { uri: annotations.resources[0].uri };
  if (mcp.tool === "json_schema_echo") {
    return { schema: manifest("c__json_schema_2020_12_tool").input_schema };
  }
  const given = context.toolCalls?.find(({ name }) => name === mcp.tool)?.arguments;
  const sample = (name) => [name, input_schema.properties[name].type === "string" ? "text" : 1];
  return given ?? Object.fromEntries((input_schema.required ?? []).map(sample));
}

function useServer() {
  const { stdout, stderr } = run("import", "--name", "c", "--agent", "dev", "--url", url);
  const names = stdout.match(/(?<=^drafted +)\S+/gm) ?? [];
  if (names.length === 0 && !/is empty|skipped the tool/.test(stderr)) throw new Error(stderr);
  for (const draft of names.map(manifest)) {
    if (draft.run.mcp.tool === "json_schema_2020_12_tool") continue;
    // The suite passes null for a boolean. The gate would deny that, unless the reviewer allows it.
    const { verbose } = draft.input_schema.properties ?? {};
    if (verbose) verbose.type = ["boolean", "null"];
    project.tool(draft.name, draft);
    const args = JSON.stringify(argumentsFor(draft));
    const { status, stderr } = run("call", draft.name, "--agent", "dev", "--args", args);
    if (status !== 0) throw new Error(stderr);
  }
}

/**
 * The suite starts all its clients at once. If they all ran, its one process could be starved for
 * so long that it closed connections as idle, with requests waiting on them.
 */
async function takeTurn() {
  for (let slot = 0; ; slot = (slot + 1) % 3) {
    const lock = join(reports, `turn-${slot}`);
    if (fs.mkdirSync(lock, { recursive: true }))
      return process.on("exit", () => fs.rmdirSync(lock));
    await sleep(100);
  }
}

await takeTurn();
let report = "done";
try {
  useServer();
} catch (error) {
  report = error.message;
}
fs.writeFileSync(join(reports, encodeURIComponent(scenario)), report);
