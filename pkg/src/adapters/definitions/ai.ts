import { asSchema, type Tool } from "ai";
import type { Definition } from "./definition.js";

/** The SDK lets a schema arrive later, and a description be made for each call. */
export function definitionOf(tool: Tool, name: string): Definition | Promise<Definition> {
  const description = typeof tool.description === "string" ? tool.description : "";
  const define = (inputSchema: unknown) => ({ name, description, inputSchema });
  const { jsonSchema } = asSchema(tool.inputSchema);
  return "then" in jsonSchema && typeof jsonSchema.then === "function"
    ? Promise.resolve(jsonSchema).then(define)
    : define(jsonSchema);
}
