import type { StructuredToolInterface } from "@langchain/core/tools";
import { toJsonSchema } from "@langchain/core/utils/json_schema";
import type { Definition } from "./definition.js";

export function definitionOf({ name, description, schema }: StructuredToolInterface): Definition {
  return { name, description, inputSchema: toJsonSchema(schema) };
}
