// `toolstamp/ai`: tools for the Vercel AI SDK.

import {
  asSchema,
  dynamicTool,
  jsonSchema,
  type ModelMessage,
  NoSuchToolError,
  type Tool,
  type ToolSet,
} from "ai";
import { JsonText } from "../json.js";
import type { Gate } from "../node/types.js";
import { type BoundTool, bind, type Handlers } from "./bind.js";
import { type Part, Pictured } from "./content.js";
import { definitionOf } from "./definitions/ai.js";
import { digestOf, isCollected, notGateable } from "./definitions/definition.js";
import { type AdapterOptions, type Answer, type GatedCall, Harness } from "./harness.js";
import { type Call, type Entry, type Run, textOf } from "./run.js";
import { isStream, relay } from "./stream.js";

/** What the SDK gives a tool beside its input. */
export interface ToolContext {
  toolCallId: string;
  messages: ModelMessage[];
  context?: unknown;
  abortSignal?: AbortSignal;
}

export type Options = AdapterOptions<ToolContext>;

/** The members of a tool that are replaced. */
interface Runnable {
  execute(input: unknown, context: ToolContext): unknown;
  needsApproval?: boolean | ((input: unknown, context: ToolContext) => unknown);
}

/** For the option `tools`. The SDK shows a denial to the model as a tool error. */
export function gatedTools(gate: Gate, handlers?: Handlers, options?: Options): ToolSet;
export function gatedTools<Tools extends ToolSet>(
  gate: Gate,
  tools: Tools,
  options?: Options,
): Tools;
export function gatedTools(
  gate: Gate,
  given: Handlers | ToolSet = {},
  options: Options = {},
): ToolSet {
  if (Array.isArray(given)) {
    throw new TypeError("the AI SDK names each tool by its key, so pass an object and not a list");
  }
  if (isCollected(given)) return {};
  if (Object.values(given).every((one) => typeof one === "function")) {
    const harness = new Harness(gate, options, "handlers");
    const bound = bind(gate, given as Handlers);
    return Object.fromEntries(bound.map((tool) => [tool.name, fromManifest(harness, tool)]));
  }
  const harness = new Harness(gate, options, "tools");
  const described = Object.entries(given as ToolSet).map(([name, tool]) => {
    if (typeof tool?.execute !== "function") throw notGateable(name);
    const found = definitionOf(tool, name);
    const due = found instanceof Promise ? found.then(digestOf) : digestOf(found);
    return { name, tool, due, definition: typeof due === "string" ? due : undefined };
  });
  const admitted = harness.admit(described);
  return Object.fromEntries(
    admitted.map(({ name, tool, due }) => [name, gated(harness, name, tool, due)]),
  );
}

/** For the option `repairToolCall`. It records a call of an unknown tool at once, and repairs none. */
export function recordUnoffered(gate: Gate, options: Options = {}) {
  const harness = new Harness(gate, options, "handlers");
  return async (failed: {
    toolCall: { toolCallId: string; toolName: string; input: string };
    messages: ModelMessage[];
    error: unknown;
  }): Promise<null> => {
    if (!NoSuchToolError.isInstance(failed.error)) return null;
    const { toolCallId, toolName: name, input: args } = failed.toolCall;
    const run = runOf({ toolCallId, messages: failed.messages });
    await harness.missed(run, { name, id: toolCallId, args: new JsonText(args) }, "unoffered");
    return null;
  };
}

function gated(
  harness: Harness<ToolContext>,
  name: string,
  tool: Tool,
  definition: string | Promise<string>,
): Tool {
  const [own, schema] = [tool as Runnable, asSchema(tool.inputSchema)];
  /** What the model wrote, by what the schema made of it. */
  const written = new WeakMap<object, unknown>();
  const validate = async (args: unknown) => {
    const result = (await schema.validate?.(args)) ?? { success: true as const, value: args };
    if (result.success && result.value instanceof Object) written.set(result.value, args);
    return result;
  };
  const enter = async (input: unknown, context: ToolContext) => {
    const args = written.get(input as object) ?? approvalOf(context)?.written ?? input;
    const call = { name, id: context.toolCallId, args };
    return (await harness.enter(runOf(context), call, await definition)).parsedAs(input);
  };
  const start = async (input: unknown, context: ToolContext, use: (output: unknown) => unknown) => {
    const call = (await enter(input, context)).answered(approvalOf(context));
    return call.run(async (moved) => {
      const again = moved === undefined ? undefined : await validate(moved);
      if (again?.success === false) throw again.error;
      return use(own.execute(again ? again.value : input, context));
    }, context.abortSignal);
  };
  const streams = Object.prototype.toString.call(own.execute) === "[object AsyncGeneratorFunction]";
  const replaced: Runnable = {
    async needsApproval(input, context) {
      const { needsApproval: asks } = own;
      const isOwn = typeof asks === "function" ? await asks.call(own, input, context) : asks;
      return (await pauses(context, () => enter(input, context))) || Boolean(isOwn);
    },
    execute: (input, context) =>
      streams ? relay((use) => start(input, context, use)) : start(input, context, lastOf),
  };
  const inputSchema = jsonSchema(() => schema.jsonSchema, {
    async validate(args) {
      const result = await validate(args);
      // The SDK tells a schema nothing about the run, so this record has no conversation.
      const [run, call] = [
        { context: undefined, history: [] },
        { name, id: undefined, args },
      ];
      if (!result.success) await (await harness.enter(run, call)).record("invalid");
      return result;
    },
  });
  return { ...tool, ...replaced, inputSchema } as Tool;
}

function fromManifest(harness: Harness<ToolContext>, bound: BoundTool): Tool {
  const { name, description, schema, isRun, invoke } = bound;
  const enter = (args: unknown, context: ToolContext) =>
    harness.enter(runOf(context), { name, id: context.toolCallId, args });
  return dynamicTool({
    description,
    inputSchema: jsonSchema(schema),
    needsApproval: (args, context) => pauses(context, () => enter(args, context)),
    async execute(args, context) {
      const call = (await enter(args, context)).answered(approvalOf(context));
      const options = { signal: context.abortSignal, callId: context.toolCallId };
      const result = await call.within((gate) => invoke(gate, args, options));
      // An application may store the output as JSON before it reaches the model.
      return result instanceof Pictured ? result.parts : result;
    },
    ...(isRun && { toModelOutput }),
  });
}

/** The SDK asks again when a run goes on, and the pause is on record by then. */
async function pauses(context: ToolContext, enter: () => Promise<GatedCall>): Promise<boolean> {
  return approvalOf(context) !== undefined || (await enter()).pauses();
}

/** The answer to this call. Only the last message counts, as it does for the SDK. */
function approvalOf({
  toolCallId,
  messages = [],
}: ToolContext): (Answer & { written: unknown }) | undefined {
  const last = messages.at(-1);
  if (last?.role !== "tool") return undefined;
  const answers = last.content.filter((part) => part.type === "tool-approval-response");
  if (answers.length === 0) return undefined;
  const requests = partsOf(messages).filter((part) => part.type === "tool-approval-request");
  const request = requests.findLast((part) => part.toolCallId === toolCallId);
  const answer = answers.find(({ approvalId }) => approvalId === request?.approvalId);
  return answer && { isYes: answer.approved === true, written: request?.inputSchemaInput };
}

function partsOf(messages: ModelMessage[]) {
  return messages.flatMap(({ content }) => (typeof content === "string" ? [] : [...content]));
}

function runOf(context: ToolContext): Run<ToolContext> {
  const { messages } = context;
  const fates = new Map<string, "unoffered" | "refused">();
  for (const part of partsOf(messages ?? [])) {
    if (part.type !== "tool-result") continue;
    const { output, toolCallId } = part;
    if (output.type === "execution-denied") fates.set(toolCallId, "refused");
    if (
      output.type === "error-text" &&
      /^(AI_NoSuchToolError: )?Model tried to call unavailable tool/.test(output.value)
    ) {
      fates.set(toolCallId, "unoffered");
    }
  }
  const history = (messages ?? []).flatMap((message): Entry[] => {
    if (message.role === "user") return [{ role: "user", text: textOf(message.content) }];
    if (message.role !== "assistant") return message.role === "tool" ? [{ role: "tool" }] : [];
    const calls = partsOf([message]).filter((part) => part.type === "tool-call");
    const entries = calls.map(({ toolName, toolCallId, input }): Entry => {
      const call: Call = { name: toolName, id: toolCallId, args: input };
      return { role: "call", call, fate: fates.get(toolCallId) };
    });
    return [{ role: "assistant" }, ...entries];
  });
  return { context, step: messages, history };
}

/** The work of a tool that returns a stream must end before its outcome is recorded. */
async function lastOf(output: unknown): Promise<unknown> {
  if (!isStream(output)) return output;
  let last: unknown;
  for await (last of output);
  return last;
}

const toModelOutput: NonNullable<Tool["toModelOutput"]> = ({
  output,
}: {
  output: string | Part[];
}) => {
  if (typeof output === "string") return { type: "text", value: output };
  const value = new Pictured(output).map(
    ({ mediaType, data }) => ({ type: "file", mediaType, data: { type: "data", data } }) as const,
  );
  return { type: "content", value };
};
