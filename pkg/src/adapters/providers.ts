// `toolstamp/providers`: plain tool arrays for the OpenAI and Anthropic APIs. It needs no SDK.

import { JsonText, messageOf } from "../json.js";
import type { CallOptions, Gate } from "../node/gate.js";
import { bind, byName, type Handlers, type ObjectSchema } from "./bind.js";

export interface OpenAiTools {
  /** For `tools` in a Chat Completions request. */
  tools: {
    type: "function";
    function: { name: string; description: string; parameters: ObjectSchema };
  }[];
  /** Answers one of a message's `tool_calls`. A denial or a failure is the answer's content. */
  run(
    call: { id: string; function: { name: string; arguments: string } },
    options?: CallOptions,
  ): Promise<{ role: "tool"; tool_call_id: string; content: string }>;
}

export interface AnthropicTools {
  /** For `tools` in a Messages request. */
  tools: { name: string; description: string; input_schema: ObjectSchema }[];
  /** Answers a `tool_use` block. A denial or a failure sets `is_error`. */
  run(
    block: { id: string; name: string; input: unknown },
    options?: CallOptions,
  ): Promise<{ type: "tool_result"; tool_use_id: string; content: string; is_error: boolean }>;
}

export function openaiTools(gate: Gate, handlers: Handlers = {}): OpenAiTools {
  const bound = bind(gate, handlers);
  return {
    tools: bound.map(({ name, description, schema }) => ({
      type: "function",
      function: { name, description, parameters: schema },
    })),
    async run({ id, function: called }, options) {
      const args = new JsonText(called.arguments);
      const { content, is_error } = await answer(byName(gate, bound, called.name)(args, options));
      return { role: "tool", tool_call_id: id, content: is_error ? `Error: ${content}` : content };
    },
  };
}

export function anthropicTools(gate: Gate, handlers: Handlers = {}): AnthropicTools {
  const bound = bind(gate, handlers);
  return {
    tools: bound.map(({ name, description, schema }) => ({
      name,
      description,
      input_schema: schema,
    })),
    async run({ id, name, input }, options) {
      const answered = await answer(byName(gate, bound, name)(input, options));
      return { type: "tool_result", tool_use_id: id, ...answered };
    },
  };
}

async function answer(running: Promise<unknown>): Promise<{ content: string; is_error: boolean }> {
  try {
    const result = await running;
    const content = typeof result === "string" ? result : JSON.stringify(result ?? null);
    return { content, is_error: false };
  } catch (error) {
    return { content: messageOf(error), is_error: true };
  }
}
