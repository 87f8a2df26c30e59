// `toolstamp/openai-agents`: tools for the OpenAI Agents SDK.

import { type Tool, tool } from "@openai/agents";
import { stringifyExact } from "../exact.js";
import { JsonText, messageOf } from "../json.js";
import type { Gate } from "../node/types.js";
import { bind, type Handlers } from "./bind.js";
import { dataUrl, Pictured } from "./content.js";

/** For an agent's `tools`. A denial is the tool's output, with its reason code. */
export function gatedTools(gate: Gate, handlers: Handlers = {}): Tool[] {
  return bind(gate, handlers).map(({ name, description, schema, invoke }) => {
    const made = tool({
      name,
      description,
      // The SDK passes any schema through, though its type names only the simplest.
      parameters: schema as never,
      strict: false,
      execute: async (args, _, details) =>
        output(
          await invoke(asWritten(args, details?.toolCall?.arguments), {
            signal: details?.signal,
            callId: details?.toolCall?.callId,
          }),
        ),
      errorFunction: (_, error) => `Error: ${messageOf(error)}`,
    });
    // The SDK turns "-" into "_", which could give two tools one name.
    return Object.assign(made, { name });
  });
}

/** The SDK's parsing rounds a 64-bit id. Arguments that were changed since are taken as they are. */
function asWritten(args: unknown, text: string | undefined): unknown {
  const isSource =
    text && /\d{16}/.test(text) && JSON.stringify(JSON.parse(text)) === JSON.stringify(args);
  return isSource ? new JsonText(text) : args;
}

function output(result: unknown): unknown {
  if (result instanceof Pictured)
    return result.map((part) => ({ type: "image", image: dataUrl(part) }));
  try {
    JSON.stringify(result);
    return result;
  } catch {
    // The SDK cannot write a BigInt.
    return stringifyExact(result);
  }
}
