// `toolstamp/langchain`: tools for LangChain.js.

import { ToolMessage } from "@langchain/core/messages";
import {
  DynamicStructuredTool,
  type StructuredToolInterface,
  ToolInputParsingException,
} from "@langchain/core/tools";
import { interopParseAsync, isInteropZodSchema } from "@langchain/core/utils/types";
import { DeniedError } from "../denial.js";
import type { Gate } from "../node/types.js";
import { type BoundTool, bind, type Handlers } from "./bind.js";
import { Pictured } from "./content.js";
import { digestOf, isCollected, notGateable } from "./definitions/definition.js";
import { definitionOf } from "./definitions/langchain.js";
import { type AdapterOptions, Harness } from "./harness.js";
import { confirm, runOf, type ToolConfig } from "./langchain-runs.js";
import { relay } from "./stream.js";

export type { ToolConfig };
export type Options = AdapterOptions<ToolConfig>;

/** The members of a tool that are replaced. `call` validates, and then calls `_call`. */
interface Runnable {
  responseFormat?: string;
  call(args: unknown, config?: ToolConfig, tags?: string[]): Promise<unknown>;
  _call(parsed: unknown, manager: unknown, config?: ToolConfig): unknown;
}

/** For an agent's `tools`. A denial reaches the model as a tool message with the status `error`. */
export function gatedTools(
  gate: Gate,
  handlers?: Handlers,
  options?: Options,
): StructuredToolInterface[];
export function gatedTools<Tool extends StructuredToolInterface>(
  gate: Gate,
  tools: readonly Tool[],
  options?: Options,
): Tool[];
export function gatedTools(
  gate: Gate,
  given: Handlers | readonly StructuredToolInterface[] = {},
  options: Options = {},
): StructuredToolInterface[] {
  if (isCollected(given)) return [];
  const isByName =
    !Array.isArray(given) && Object.values(given).every((one) => typeof one === "function");
  const harness = new Harness(gate, options, isByName ? "handlers" : "tools");
  if (isByName) return bind(gate, given as Handlers).map((bound) => fromManifest(harness, bound));
  const described = Object.values(given as readonly StructuredToolInterface[]).map((own) => {
    if (!(own instanceof Object && "_call" in own)) throw notGateable(own?.name ?? own);
    return { own, name: own.name, definition: digestOf(definitionOf(own)) };
  });
  return harness.admit(described).map(({ own, definition }) => gated(harness, own, definition));
}

/** What middleware is told of a call. */
export interface ToolRequest {
  tool: unknown;
  toolCall: { name: string; id?: string | undefined; args: unknown };
  state: unknown;
  runtime: object;
}

/** For an agent's `middleware`. It records a call of an unknown tool at once. */
export function recordUnoffered(gate: Gate, options: Options = {}) {
  const harness = new Harness(gate, options, "handlers");
  return {
    name: "ToolstampUnoffered",
    async wrapToolCall<Given extends ToolRequest, Result>(
      request: Given,
      next: (request: Given) => Result,
    ): Promise<Awaited<Result>> {
      const { tool, toolCall, state, runtime } = request;
      const call = { name: toolCall.name, id: toolCall.id, args: toolCall.args };
      if (!tool) await harness.missed(runOf({ ...runtime, state }), call, "unoffered");
      return await next(request);
    },
  };
}

function gated(
  harness: Harness<ToolConfig>,
  tool: StructuredToolInterface,
  definition: string,
): StructuredToolInterface {
  const [own, { name, schema }] = [tool as unknown as Runnable, tool];
  const call: Runnable["call"] = async (given, config, tags) => {
    const { args, id } = unwrapped(given, config);
    const written = typeof args === "string" ? { input: args } : args;
    const entered = await harness.enter(runOf(config), { name, id, args: written }, definition);
    let isValid = false;
    const _call: Runnable["_call"] = async (parsed, manager, inner) => {
      isValid = true;
      await confirm(entered.parsedAs(parsed), { name, id, args: written }, config);
      return relay((use) =>
        entered.run(async (moved) => {
          const input =
            moved && isInteropZodSchema(schema) ? await interopParseAsync(schema, moved) : moved;
          return use(await own._call(input ?? parsed, manager, inner));
        }, config?.signal),
      );
    };
    const attempt = (members: object) =>
      own.call.call(Object.assign(Object.create(own), { _call }, members), given, config, tags);
    const attempted = attempt({}).catch((error: unknown) => {
      // LangChain compiles a pattern under the flag `u`, which refuses some. The gate checks it.
      if (isValid || !(error instanceof SyntaxError)) throw error;
      return attempt({ schema: {} });
    });
    return attempted.catch(async (error: unknown) => {
      if (!isValid && error instanceof ToolInputParsingException) await entered.record("invalid");
      return denial(error, name, id);
    });
  };
  return Object.assign(Object.create(tool), { call });
}

function fromManifest(harness: Harness<ToolConfig>, bound: BoundTool): StructuredToolInterface {
  const { name, description, schema, invoke } = bound;
  const func = async (args: unknown, _: unknown, config?: ToolConfig) => {
    const call = { name, id: config?.toolCall?.id, args };
    const entered = await harness.enter(runOf(config), call);
    await confirm(entered, call, config);
    const options = { signal: config?.signal, callId: call.id };
    const result = await entered
      .within((gate) => invoke(gate, args, options))
      .catch((error: unknown) => denial(error, name, call.id));
    if (!(result instanceof Pictured)) return result;
    return result.map(({ mediaType, data }) => ({ type: "image", mimeType: mediaType, data }));
  };
  const tool: StructuredToolInterface = new DynamicStructuredTool({
    name,
    description,
    schema,
    func,
  });
  // LangChain would check the schema first, and keep a call that fails it from the gate and the log.
  const unchecked: StructuredToolInterface = Object.assign(Object.create(tool), { schema: {} });
  return Object.assign(tool, { call: tool.call.bind(unchecked) });
}

/** `call` takes the arguments, or a whole tool call. */
function unwrapped(given: unknown, config?: ToolConfig): { args: unknown; id: string | undefined } {
  const call = given as { type?: unknown; args?: unknown; id?: string } | undefined;
  return call?.type === "tool_call"
    ? { args: call.args, id: call.id }
    : { args: given, id: config?.toolCall?.id };
}

function denial(error: unknown, name: string, tool_call_id: string | undefined): ToolMessage {
  if (!(error instanceof DeniedError) || tool_call_id === undefined) throw error;
  const { message: content, decision: artifact } = error;
  return new ToolMessage({ status: "error", name, content, artifact, tool_call_id });
}
