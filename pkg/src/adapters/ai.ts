// `toolstamp/ai`: tools for the Vercel AI SDK.

import { dynamicTool, jsonSchema, type Tool, type ToolSet } from "ai";
import type { Gate } from "../node/types.js";
import { bind, type Handlers } from "./bind.js";
import { type Part, Pictured } from "./content.js";

/** For the option `tools`. The SDK shows a denial to the model as a tool error. */
export function gatedTools(gate: Gate, handlers: Handlers = {}): ToolSet {
  const tools = bind(gate, handlers).map(({ name, description, schema, isRun, invoke }) => [
    name,
    dynamicTool({
      description,
      inputSchema: jsonSchema(schema),
      async execute(args, { abortSignal, toolCallId }) {
        const result = await invoke(args, { signal: abortSignal, callId: toolCallId });
        // An application may store the output as JSON before it reaches the model.
        return result instanceof Pictured ? result.parts : result;
      },
      ...(isRun && { toModelOutput }),
    }),
  ]);
  return Object.fromEntries(tools);
}

const toModelOutput: NonNullable<Tool["toModelOutput"]> = ({
  output,
}: {
  output: string | Part[];
}) => {
  if (typeof output === "string") return { type: "text", value: output };
  const value = new Pictured(output).map(
    ({ mediaType, data }) => ({ type: "file", mediaType, data: { type: "data", data } }) as const,
  );
  return { type: "content", value };
};
