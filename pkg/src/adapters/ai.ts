// `toolstamp/ai`: tools for the Vercel AI SDK.

import { dynamicTool, jsonSchema, type ToolSet } from "ai";
import type { Gate } from "../node/gate.js";
import { bind, type Handlers } from "./bind.js";

/** For the option `tools`. The SDK shows a denial to the model as a tool error. */
export function gatedTools(gate: Gate, handlers: Handlers = {}): ToolSet {
  const tools = bind(gate, handlers).map(({ name, description, schema, invoke }) => [
    name,
    dynamicTool({
      description,
      inputSchema: jsonSchema(schema),
      execute: (args, { abortSignal }) => invoke(args, { signal: abortSignal }),
    }),
  ]);
  return Object.fromEntries(tools);
}
