// Each Node SDK behind one interface, with a model that makes the calls of a script.
//
// `model(steps)` takes a list of calls for each step. `run` takes `{ tools, steps, prompt, after,
// answer }`, where `after` is an earlier result to go on from, and `answer` answers its pause. It
// gives `told` (what the model was told of each call) and `isPaused`.

import { Command, MemorySaver } from "@langchain/langgraph";
import * as agents from "@openai/agents";
import { assistantMessage, functionCall, ScriptedModel } from "@openai/agents/testing";
import { generateText, simulateReadableStream, stepCountIs } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { createAgent, FakeToolCallingModel } from "langchain";

agents.setTracingDisabled(true);

const withIds = (steps, prefix) =>
  steps.map((calls, step) =>
    calls.map(([name, args], at) => ({ name, args, id: `${prefix}${step}-${at}` })),
  );
const textOf = (args) => (typeof args === "string" ? args : JSON.stringify(args));

const openai = {
  adapter: "openai-agents",
  stem: "openai",
  model(steps, prefix = "c") {
    const asks = withIds(steps, prefix).map((calls) =>
      calls.map(({ name, args, id }) => functionCall(name, textOf(args), { callId: id })),
    );
    return new ScriptedModel([...asks, [assistantMessage("Done.")]]);
  },
  seen: (model) => model.calls.map(({ request }) => [request.tools, request.input]),
  async run({ tools, steps, prompt = "Go.", after, answer }) {
    const model = this.model(steps, after ? "d" : "c");
    const agent = new agents.Agent({ name: "Support", model, tools });
    let input = after ? [...after.result.history, { role: "user", content: prompt }] : prompt;
    if (answer !== undefined) {
      input = await agents.RunState.fromString(agent, after.result.state.toString());
      for (const item of input.getInterruptions()) input[answer ? "approve" : "reject"](item);
    }
    const result = await agents.run(agent, input, { context: { name: "Ada" } });
    const outputs = result.history.filter(({ type }) => type === "function_call_result");
    const told = outputs.map(({ output }) => output.text);
    return { result, told, isPaused: result.interruptions.length > 0 };
  },
};

const langchain = {
  adapter: "langchain",
  stem: "langchain",
  model(steps, prefix = "c") {
    const script = [...withIds(steps, prefix), []];
    const model = new FakeToolCallingModel({ toolCalls: script });
    const generate = model._generate.bind(model);
    model.bindTools = (tools) => Object.assign(model, { shown: tools });
    model._generate = async (...args) => {
      const reply = await generate(...args);
      const { message } = reply.generations[0];
      Object.assign(message, { id: undefined, tool_calls: script.shift() ?? [], content: "" });
      message.lc_kwargs.id = undefined;
      return reply;
    };
    return model;
  },
  seen: (model) => model.shown.map((tool) => [tool.name, tool.description, tool.schema]),
  async run({ tools, steps, prompt = "Go.", after, answer, canPause, middleware }) {
    const checkpointer = after?.checkpointer ?? (canPause ? new MemorySaver() : undefined);
    const model = this.model(steps, after ? "d" : "c");
    const agent = createAgent({ model, tools, checkpointer, middleware });
    const decisions = [{ type: answer ? "approve" : "reject" }];
    const input =
      answer === undefined
        ? { messages: [...(after?.result.messages ?? []), { role: "user", content: prompt }] }
        : new Command({ resume: { decisions } });
    const thread = after?.thread ?? (canPause ? crypto.randomUUID() : undefined);
    const config = { context: { name: "Ada" }, configurable: { thread_id: thread } };
    const result = await agent.invoke(input, config);
    const told = result.messages.filter(({ type }) => type === "tool").map(({ text }) => text);
    return { result, told, checkpointer, thread, isPaused: "__interrupt__" in result };
  },
};

const ai = {
  adapter: "ai",
  stem: "ai",
  model(steps, prefix = "c") {
    const reply = (unified, content) => ({
      content,
      finishReason: { unified },
      usage: { inputTokens: {}, outputTokens: {} },
      warnings: [],
    });
    const part = ({ name, args, id }) => ({
      type: "tool-call",
      toolCallId: id,
      toolName: name,
      input: textOf(args),
    });
    const asks = withIds(steps, prefix).map((calls) => reply("tool-calls", calls.map(part)));
    const replies = [...asks, reply("stop", [])];
    const streamed = ({ content, finishReason, usage }) => ({
      stream: simulateReadableStream({
        chunks: [...content, { type: "finish", finishReason, usage }],
      }),
    });
    return new MockLanguageModelV4({ doGenerate: replies, doStream: replies.map(streamed) });
  },
  seen: (model) => model.doStreamCalls.map(({ tools, prompt }) => [tools, prompt]),
  async run({ tools, steps, prompt = "Go.", after, answer, ...more }) {
    const requests = after?.result?.content.filter(({ type }) => type === "tool-approval-request");
    const reply = ({ approvalId }) => ({
      type: "tool-approval-response",
      approvalId,
      approved: answer,
    });
    const next =
      answer === undefined
        ? { role: "user", content: prompt }
        : { role: "tool", content: requests.map(reply) };
    const before = JSON.parse(JSON.stringify([...(after?.messages ?? []), next]));
    const result = await generateText({
      model: this.model(steps, after ? "d" : "c"),
      messages: before,
      tools,
      toolsContext: { find_order: { name: "Ada" }, list_orders: { name: "Ada" } },
      stopWhen: stepCountIs(20),
      repairToolCall: more.repairToolCall,
    });
    const messages = [...before, ...result.responseMessages];
    const parts = messages.flatMap(({ content }) => content);
    const outputs = parts.filter(({ type }) => type === "tool-result").map(({ output }) => output);
    const told = outputs.map(({ type, value }) => textOf(value ?? type));
    const isPaused = result.finalStep.content.some(({ type }) => type === "tool-approval-request");
    return { result, messages, told, isPaused };
  },
};

export const SDKS = {
  "the OpenAI Agents SDK": openai,
  "LangChain.js": langchain,
  "the AI SDK": ai,
};
