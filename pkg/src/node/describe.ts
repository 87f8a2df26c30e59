// `toolstamp/describe`: `toolstamp import --tools` runs this to learn a module's tools and files.

import { createRequire, register } from "node:module";
import { fileURLToPath, pathToFileURL } from "node:url";
import { COLLECTED, type Definition, digestOf } from "../adapters/definitions/definition.js";
import { loadGate } from "../wasm-gate.js";
import { fs } from "./builtins.js";

type Members = Partial<Record<string, unknown>>;

/** Notes the address of every module that is loaded, in a file. It runs on a thread of its own. */
const HOOKS = `import { appendFileSync } from "node:fs";
let list;
export const initialize = (path) => void (list = path);
export function load(url, context, next) {
  appendFileSync(list, url + "\\n");
  return next(url, context);
}`;

/** Writes the definitions to the file `output`, each with its digest and the module's files. */
export async function describe(module: string, output: string): Promise<never> {
  const [collected, loaded]: [unknown[], string] = [[], `${output}.loaded`];
  Object.assign(globalThis, { [COLLECTED]: collected });
  fs.writeFileSync(loaded, "");
  register(`data:text/javascript,${encodeURIComponent(HOOKS)}`, { data: loaded });
  const exported: Members = await import(pathToFileURL(module).href);

  const addresses = fs.readFileSync(loaded, "utf8").split("\n");
  const imported = addresses
    .filter((url) => url.startsWith("file:"))
    .map((url) => fileURLToPath(url));
  const all = new Set([module, ...imported, ...Object.keys(createRequire(module).cache)]);
  const files = [...all].filter((file) => !/[\\/]node_modules[\\/]/.test(file));
  await loadGate();
  const tools = [];
  for (const [tool, name] of find([...collected, ...Object.values(exported)], exported)) {
    const definition = await define(tool, name);
    tools.push({ ...definition, handler: { definition: digestOf(definition), files } });
  }
  fs.writeFileSync(output, JSON.stringify(tools));
  // The module may have left a server or a timer behind.
  process.exit(0);
}

/** Each tool in these lists, records and agents, with the first key that it was found under. */
function find(holders: unknown[], exported: Members): Map<Members, string> {
  const [found, seen] = [new Map<Members, string>(), new Set<unknown>()];
  const gather = (holder: object) => {
    for (const [key, value] of Object.entries(holder)) {
      if (sdkOf(value) && !found.has(value)) found.set(value, key);
    }
  };
  for (const holder of holders) {
    if (typeof holder !== "object" || !holder || seen.has(holder) || sdkOf(holder)) continue;
    seen.add(holder);
    const { tools, options, handoffs } = holder as Members;
    holders.push(
      tools,
      (options as Members | undefined)?.tools,
      ...(Array.isArray(handoffs) ? handoffs : []),
    );
    gather(holder);
  }
  gather(exported);
  return found;
}

function sdkOf(value: unknown): "openai-agents" | "langchain" | "ai" | undefined {
  if (typeof value !== "object" || !value) return undefined;
  const { type, invoke, _call, schema, execute, inputSchema } = value as Members;
  if (type === "function" && typeof invoke === "function") return "openai-agents";
  if (typeof _call === "function" && schema) return "langchain";
  return typeof execute === "function" && inputSchema ? "ai" : undefined;
}

/** Only the SDK that made the tool is sure to be installed. */
async function define(tool: Members, name: string): Promise<Definition> {
  const { definitionOf } = await import(`../adapters/definitions/${sdkOf(tool)}.js`);
  return definitionOf(tool, name);
}
