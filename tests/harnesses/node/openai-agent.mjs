import { Agent, run } from "@openai/agents";
import { tools } from "./openai-tools.mjs";

export async function main(model, prompt) {
  const agent = new Agent({ name: "Support", model, tools });
  const result = await run(agent, prompt, { context: { name: "Ada" }, maxTurns: 20 });
  return result.history;
}
