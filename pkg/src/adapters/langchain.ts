// `toolstamp/langchain`: tools for LangChain.js.

import { ToolMessage } from "@langchain/core/messages";
import {
  DynamicStructuredTool,
  type StructuredToolInterface,
  ToolInputParsingException,
  type ToolRunnableConfig,
} from "@langchain/core/tools";
import { DeniedError } from "../node/denial.js";
import type { Gate } from "../node/types.js";
import { type BoundTool, bind, type Handlers } from "./bind.js";
import { Pictured } from "./content.js";

/** For an agent's `tools`. A denial reaches the model as a tool message with the status `error`. */
export function gatedTools(gate: Gate, handlers: Handlers = {}): StructuredToolInterface[] {
  return bind(gate, handlers).map(gatedTool);
}

function gatedTool(bound: BoundTool): StructuredToolInterface {
  const { name, description, schema } = bound;
  const fromHandler = new WeakSet<ToolInputParsingException>();
  const func = (args: unknown, _: unknown, config?: ToolRunnableConfig) =>
    run(bound, args, config).catch((error: unknown) => {
      if (error instanceof ToolInputParsingException) fromHandler.add(error);
      throw error;
    });
  const tool: StructuredToolInterface = new DynamicStructuredTool({
    name,
    description,
    schema,
    func,
  });
  // LangChain checks the schema first, and would keep a call that fails it from the gate and the log.
  const checked = tool.call.bind(tool);
  return Object.assign(tool, {
    call: (args: unknown, config?: ToolRunnableConfig) =>
      checked(args, config).catch((error: unknown) => {
        if (!(error instanceof ToolInputParsingException) || fromHandler.has(error)) throw error;
        return run(bound, args, config);
      }),
  });
}

async function run(bound: BoundTool, args: unknown, config?: ToolRunnableConfig): Promise<unknown> {
  try {
    const result = await bound.invoke(args, {
      signal: config?.signal,
      callId: config?.toolCall?.id,
    });
    if (!(result instanceof Pictured)) return result;
    return result.map(({ mediaType, data }) => ({ type: "image", mimeType: mediaType, data }));
  } catch (error) {
    const tool_call_id = config?.toolCall?.id;
    if (!(error instanceof DeniedError) || tool_call_id === undefined) throw error;
    return new ToolMessage({
      status: "error",
      name: bound.name,
      content: error.message,
      artifact: error.decision,
      tool_call_id,
    });
  }
}
