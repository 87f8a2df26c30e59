// `toolstamp/openai-agents`: tools for the OpenAI Agents SDK.

import { type Tool, tool } from "@openai/agents";
import { messageOf } from "../json.js";
import type { Gate } from "../node/gate.js";
import { bind, type Handlers } from "./bind.js";

/** For an agent's `tools`. A denial is the tool's output, with its reason code. */
export function gatedTools(gate: Gate, handlers: Handlers = {}): Tool[] {
  return bind(gate, handlers).map(({ name, description, schema, invoke }) => {
    const made = tool({
      name,
      description,
      // The SDK passes any schema through, though its type names only the simplest.
      parameters: schema as never,
      strict: false,
      execute: (args, _, details) => invoke(args, { signal: details?.signal }),
      errorFunction: (_, error) => `Error: ${messageOf(error)}`,
    });
    // The SDK turns "-" into "_", which could give two tools one name.
    return Object.assign(made, { name });
  });
}
