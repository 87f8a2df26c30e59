import { stepCountIs, streamText } from "ai";
import { tools } from "./ai-tools.mjs";

export async function main(model, prompt) {
  const customer = { name: "Ada" };
  const toolsContext = { find_order: customer, list_orders: customer };
  const result = streamText({ model, prompt, tools, toolsContext, stopWhen: stepCountIs(20) });
  const parts = [];
  for await (const part of result.fullStream) if (part.type.startsWith("tool-")) parts.push(part);
  return parts;
}
