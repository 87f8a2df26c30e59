import { createAgent } from "langchain";
import { z } from "zod";
import { tools } from "./langchain-tools.mjs";

export async function main(model, prompt) {
  const agent = createAgent({ model, tools, contextSchema: z.object({ name: z.string() }) });
  const question = { messages: [{ role: "user", content: prompt }] };
  const result = await agent.invoke(question, { context: { name: "Ada" }, recursionLimit: 50 });
  return result.messages;
}
