// A small agent loop over the example project. Run `npm install`, then `node examples/harness.mjs`.
// The model's turns are scripted, so it needs no account; a real one gets `tools` in its request.

import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { openGate } from "toolstamp/node";
import { anthropicTools } from "toolstamp/providers";

const root = process.argv[2] ?? join(import.meta.dirname, "project");
const gate = await openGate({ root, agent: "assistant" });

const { tools, run } = anthropicTools(gate, {
  async count_words(_, { resolved }) {
    const text = await readFile(resolved.path, "utf8");
    return `${text.match(/\S+/g)?.length ?? 0} words`;
  },
});
console.log(`The model is shown: ${tools.map(({ name }) => name).join(", ")}`);

for (const block of [
  { id: "1", name: "count_words", input: { path: "notes/plan.txt" } },
  { id: "2", name: "count_words", input: { path: "secrets/token.txt" } },
  { id: "3", name: "fetch_url", input: { url: "https://www.example.com/" } },
]) {
  const { content } = await run(block);
  console.log(`\n${block.name} ${JSON.stringify(block.input)}\n  ${content}`);
}
await gate.close();
