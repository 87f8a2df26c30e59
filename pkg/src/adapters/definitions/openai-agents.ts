import type { FunctionTool } from "@openai/agents";
import type { Definition } from "./definition.js";

export function definitionOf({ name, description, parameters }: FunctionTool): Definition {
  return { name, description: description ?? "", inputSchema: parameters };
}
