// Each adapter inside its real SDK's agent loop, driven by a scripted model.

import assert from "node:assert/strict";
import { test } from "node:test";
import { openGate } from "toolstamp/node";
import { anthropicTools, openaiTools } from "toolstamp/providers";
import { BINARY, needsNode } from "./support/needs.mjs";
import { Project } from "./support/project.mjs";

const SCHEMA = { type: "object", properties: { path: { type: "string" } }, required: ["path"] };

/** What the model asks for, and what it must be told. The fifth call's handler edits the manifest. */
const TURNS = [
  ["read", { path: "a.txt" }, /text of a.txt/],
  ["read", { path: "/etc/passwd" }, /OUT_OF_SCOPE: no allow entry/],
  ["read", { path: 5 }, /ARGUMENTS_INVALID/],
  ["greet-you", {}, /hello/],
  ["read", { path: "edit" }, /text of edit/],
  ["read", { path: "a.txt" }, /PROVENANCE_DENIED/],
];

/** `loop` gives the tools as the model was shown them, and the text of each result. */
async function scenario(loop) {
  const project = Project.create();
  const targets = [{ argument: "/path", type: "path", access: "read" }];
  project.tool("read", { description: "Signed words.", input_schema: SCHEMA, targets });
  project.tool("greet-you", { run: { command: ["echo", "hello"] } });
  project.tool("hidden", { allowed_agents: [] });
  project.tool("toString", {});
  const ran = [];
  const read = ({ path }) => {
    if (path === "edit") project.edit(".toolstamp/manifests/read.json", "Signed", "Other");
    ran.push(path);
    return `text of ${path}`;
  };
  const gate = await openGate({ root: project.root, agent: "dev", binary: BINARY });
  const { shown, results } = await loop(gate, { read, hidden: read });
  await gate.close();

  assert.deepEqual(
    shown.map(([name]) => name),
    ["greet-you", "read"],
  );
  assert.deepEqual(shown[1], ["read", "Signed words.", SCHEMA]);
  assert.equal(results.length, TURNS.length);
  for (const [at, [, , told]] of TURNS.entries()) assert.match(results[at], told);
  assert.deepEqual(ran, ["a.txt", "edit"]);
  const logged = JSON.parse(`[${project.ok("audit", "show", "--json").trim().split("\n")}]`);
  const reasons = [
    "ALLOWED",
    "OUT_OF_SCOPE",
    "ARGUMENTS_INVALID",
    "ALLOWED",
    "ALLOWED",
    "PROVENANCE_DENIED",
  ];
  assert.deepEqual(
    logged.map(({ reason }) => reason),
    reasons,
  );
}

const ERRORS = [false, true, true, false, false, true];

test("the Vercel AI SDK", needsNode(22), async () => {
  const { generateText, stepCountIs } = await import("ai");
  const { MockLanguageModelV4 } = await import("ai/test");
  const { gatedTools } = await import("toolstamp/ai");
  await scenario(async (gate, handlers) => {
    const reply = (unified, part) => ({
      content: [part],
      finishReason: { unified },
      usage: { inputTokens: {}, outputTokens: {} },
      warnings: [],
    });
    const asks = TURNS.map(([toolName, args], at) =>
      reply("tool-calls", {
        type: "tool-call",
        toolCallId: `c${at}`,
        toolName,
        input: JSON.stringify(args),
      }),
    );
    const model = new MockLanguageModelV4({
      doGenerate: [...asks, reply("stop", { type: "text", text: "Done." })],
    });
    await generateText({
      model,
      prompt: "Go.",
      tools: gatedTools(gate, handlers),
      stopWhen: stepCountIs(9),
    });
    const { tools, prompt } = model.doGenerateCalls.at(-1);
    const outputs = prompt
      .filter(({ role }) => role === "tool")
      .map(({ content }) => content[0].output);
    assert.deepEqual(
      outputs.map(({ type }) => type.startsWith("error")),
      ERRORS,
    );
    return {
      shown: tools.map((tool) => [tool.name, tool.description, tool.inputSchema]),
      results: outputs.map(({ value }) => value),
    };
  });
});

test("the OpenAI Agents SDK", needsNode(22), async () => {
  const { Agent, run, setTracingDisabled } = await import("@openai/agents");
  const { assistantMessage, functionCall, ScriptedModel } = await import("@openai/agents/testing");
  const { gatedTools } = await import("toolstamp/openai-agents");
  setTracingDisabled(true);
  await scenario(async (gate, handlers) => {
    const asks = TURNS.map(([name, args], at) => [functionCall(name, args, { callId: `c${at}` })]);
    const model = new ScriptedModel([...asks, [assistantMessage("Done.")]]);
    await run(new Agent({ name: "test", model, tools: gatedTools(gate, handlers) }), "Go.");
    const { tools, input } = model.calls.at(-1).request;
    const results = input
      .filter(({ type }) => type === "function_call_result")
      .map(({ output }) => output.text);
    return { shown: tools.map((tool) => [tool.name, tool.description, tool.parameters]), results };
  });
});

test("LangChain.js", async () => {
  const { createAgent, FakeToolCallingModel } = await import("langchain");
  const { convertToOpenAITool } = await import("@langchain/core/utils/function_calling");
  const { gatedTools } = await import("toolstamp/langchain");
  await scenario(async (gate, handlers) => {
    const toolCalls = [...TURNS.map(([name, args], at) => [{ name, args, id: `c${at}` }]), []];
    const tools = gatedTools(gate, handlers);
    const agent = createAgent({ model: new FakeToolCallingModel({ toolCalls }), tools });
    const { messages } = await agent.invoke({ messages: [{ role: "user", content: "Go." }] });
    const answers = messages.filter(({ type }) => type === "tool");
    assert.deepEqual(
      answers.map(({ status }) => status === "error"),
      ERRORS,
    );
    const shown = tools.map((tool) => Object.values(convertToOpenAITool(tool).function));
    return { shown, results: answers.map(({ content }) => content) };
  });
});

test("LangChain.js runs a handler once, whatever it throws", async () => {
  const { ToolInputParsingException } = await import("@langchain/core/tools");
  const { gatedTools } = await import("toolstamp/langchain");
  const project = Project.create();
  project.tool("a", {});
  const gate = await openGate({ root: project.root, agent: "dev" });
  const [tool] = gatedTools(gate, {
    a: () => Promise.reject(new ToolInputParsingException("inner")),
  });
  await assert.rejects(tool.invoke({}), /inner/);
  await gate.close();
  assert.equal(project.records().length, 2);
});

test("a plain OpenAI tool array", () =>
  scenario(async (gate, handlers) => {
    const [{ tools, run }, results] = [openaiTools(gate, handlers), []];
    for (const [name, args] of TURNS) {
      results.push(
        (await run({ id: "c", function: { name, arguments: JSON.stringify(args) } })).content,
      );
    }
    return { shown: tools.map((tool) => Object.values(tool.function)), results };
  }));

test("a plain Anthropic tool array", () =>
  scenario(async (gate, handlers) => {
    const [{ tools, run }, answers] = [anthropicTools(gate, handlers), []];
    for (const [name, input] of TURNS) answers.push(await run({ id: "c", name, input }));
    assert.deepEqual(
      answers.map(({ is_error }) => is_error),
      ERRORS,
    );
    return { shown: tools.map(Object.values), results: answers.map(({ content }) => content) };
  }));
