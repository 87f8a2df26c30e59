// What each real SDK hands its model when a tool gives an image, structured data or a 64-bit id.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { openGate } from "toolstamp/node";
import { anthropicTools, openaiTools } from "toolstamp/providers";
import { BINARY, needsNode } from "./support/needs.mjs";
import { ID, withPlainServer } from "./support/plain-server.mjs";

const project = withPlainServer([
  { name: "image", inputSchema: { type: "object", properties: { any: true } } },
  { name: "echo", inputSchema: { type: "object" } },
]);
project.tool("own", {});
const gate = await openGate({ root: project.root, agent: "dev", binary: BINARY });
after(() => gate.close());

const CAPTION = { type: "text", text: "A chart." };
const SOUND = { type: "text", text: "[audio/wav data, not shown]" };
const DATA_URL = "data:image/png;base64,aGk=";
const ARGUMENTS = `{"id":${ID}}`;

test("a server's prompt is not offered to the model as a tool", () => {
  const { run } = JSON.parse(project.read(".toolstamp/manifests/p__echo.json"));
  project.tool("prompt", { run: { ...run, mcp: { ...run.mcp, method: "prompts/get" } } });
  assert.ok(gate.tools().some(({ name }) => name === "prompt"));
  const offered = anthropicTools(gate).tools.map(({ name }) => name);
  assert.deepEqual(offered, ["p__echo", "p__image"]);
});

test("the Vercel AI SDK", needsNode(22), async () => {
  const { generateText, stepCountIs } = await import("ai");
  const { MockLanguageModelV4 } = await import("ai/test");
  const { gatedTools } = await import("toolstamp/ai");
  const reply = (unified, content) => ({
    content,
    finishReason: { unified },
    usage: { inputTokens: {}, outputTokens: {} },
    warnings: [],
  });
  const asks = [
    ["p__image", ""],
    ["p__echo", '{"a":1}'],
    ["p__echo", ARGUMENTS],
  ].map(([toolName, input], at) =>
    reply("tool-calls", [{ type: "tool-call", toolCallId: `c${at}`, toolName, input }]),
  );
  const model = new MockLanguageModelV4({
    doGenerate: [...asks, reply("stop", [{ type: "text", text: "Done." }])],
  });
  await generateText({ model, prompt: "Go.", tools: gatedTools(gate), stopWhen: stepCountIs(9) });
  const answers = model.doGenerateCalls.at(-1).prompt.filter(({ role }) => role === "tool");
  const [image, structured, rounded] = JSON.parse(
    JSON.stringify(answers.map(({ content }) => content[0].output)),
  );
  const file = { type: "file", mediaType: "image/png", data: { type: "data", data: "aGk=" } };
  assert.deepEqual(image, { type: "content", value: [CAPTION, file, SOUND] });
  assert.deepEqual(structured, { type: "text", value: '{"a":1}\n' });
  // The SDK has rounded the id before any tool sees it.
  assert.match(rounded.value, /ARGUMENTS_INVALID.*JavaScript rounds/);
});

test("the OpenAI Agents SDK", needsNode(22), async () => {
  const { Agent, run, setTracingDisabled } = await import("@openai/agents");
  const { assistantMessage, functionCall, ScriptedModel } = await import("@openai/agents/testing");
  const { gatedTools } = await import("toolstamp/openai-agents");
  setTracingDisabled(true);
  const asks = [
    ["p__image", "{}"],
    ["p__echo", ARGUMENTS],
    ["own", ARGUMENTS],
  ].map(([name, text], at) => [
    { ...functionCall(name, {}, { callId: `c${at}` }), arguments: text },
  ]);
  const model = new ScriptedModel([...asks, [assistantMessage("Done.")]]);
  await run(
    new Agent({ name: "test", model, tools: gatedTools(gate, { own: (args) => args }) }),
    "Go.",
  );
  const results = model.calls
    .at(-1)
    .request.input.filter(({ type }) => type === "function_call_result");
  const [image, structured, own] = results.map(({ output }) => output);
  assert.deepEqual(image.slice(0, 2), [
    { type: "input_text", text: "A chart." },
    { type: "input_image", image: DATA_URL },
  ]);
  assert.deepEqual([structured.text, own.text], [`${ARGUMENTS}\n`, ARGUMENTS]);
});

test("LangChain.js", async () => {
  const { createAgent, FakeToolCallingModel } = await import("langchain");
  const { gatedTools } = await import("toolstamp/langchain");
  const toolCalls = [
    [{ name: "p__image", args: {}, id: "c0" }],
    [{ name: "p__echo", args: { a: 1 }, id: "c1" }],
    [],
  ];
  const agent = createAgent({
    model: new FakeToolCallingModel({ toolCalls }),
    tools: gatedTools(gate),
  });
  const { messages } = await agent.invoke({ messages: [{ role: "user", content: "Go." }] });
  const [image, structured] = messages.filter(({ type }) => type === "tool");
  assert.deepEqual(image.contentBlocks, [
    CAPTION,
    { type: "image", mimeType: "image/png", data: "aGk=" },
    SOUND,
  ]);
  assert.equal(structured.content, '{"a":1}\n');
});

test("a plain OpenAI tool array", async () => {
  const { tools, run, runAll } = openaiTools(gate, { own: (args) => args });
  assert.deepEqual(tools.at(-1).function.parameters, { type: "object", properties: { any: {} } });
  const call = (name, text) => ({ id: name, function: { name, arguments: text } });
  const [image, structured, own, pictures] = await runAll([
    call("p__image", ""),
    call("p__echo", ARGUMENTS),
    call("own", ARGUMENTS),
  ]);
  assert.equal(image.content, `A chart.\n[an image, image/png]\n${SOUND.text}\n`);
  assert.deepEqual([structured.content, own.content], [`${ARGUMENTS}\n`, ARGUMENTS]);
  assert.deepEqual(
    [pictures.role, pictures.content[1]],
    ["user", { type: "image_url", image_url: { url: DATA_URL } }],
  );
  assert.equal((await run(call("own", ""))).content, "{}");
  assert.equal((await runAll([call("own", "")])).length, 1);
});

test("a plain Anthropic tool array", async () => {
  const { run, runAll } = anthropicTools(gate);
  const image = { id: "c", name: "p__image", input: {} };
  assert.match((await run(image)).content, /^A chart.\n\[an image/);
  const source = { type: "base64", media_type: "image/png", data: "aGk=" };
  assert.deepEqual((await runAll([image]))[0].content, [CAPTION, { type: "image", source }, SOUND]);
  assert.equal(
    (await run({ id: "c", name: "p__echo", input: { id: ID } })).content,
    `${ARGUMENTS}\n`,
  );
});
