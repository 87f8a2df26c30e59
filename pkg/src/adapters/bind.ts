// Pairs the verified manifests with the harness's handlers.

import type { JsonValue } from "../generated/types.js";
import { shownSchema } from "../generated/verifier.js";
import type { CallOptions, Gate, HandlerContext } from "../node/types.js";
import { contentOf } from "./content.js";

type Arguments = Record<string, JsonValue>;

/** A method's parameters are compared loosely, so a handler may declare its own argument type. */
type AnyHandler = { run(args: Arguments, context: HandlerContext<Arguments>): unknown }["run"];

/** By tool name. A tool whose manifest has `run` needs none: the native binary runs it. */
export type Handlers = Readonly<Record<string, AnyHandler>>;

export interface ObjectSchema {
  type: "object";
  [keyword: string]: JsonValue;
}

/** A tool in its manifest's words. */
export interface BoundTool {
  name: string;
  description: string;
  schema: ObjectSchema;
  /** Whether the binary runs it. Its result is then a string, or `Pictured`. */
  isRun: boolean;
  invoke(gate: Gate, args: unknown, options?: CallOptions): Promise<unknown>;
}

/** The tools that the agent may be shown now, and that something can run. */
export function bind(gate: Gate, handlers: Handlers): BoundTool[] {
  const odd = Object.entries(handlers).find(([, handler]) => typeof handler !== "function");
  if (odd || Array.isArray(handlers)) {
    const what = Array.isArray(handlers) ? "this is a list" : `${odd?.[0]} is not a function`;
    throw new TypeError(`expected an object of functions by tool name, but ${what}`);
  }
  // A server's prompts and resources have manifests too, and are not for a model to call.
  const tools = gate
    .tools()
    .filter(({ run }) => (run?.mcp?.method ?? "tools/call") === "tools/call");
  const runnable = tools.filter(({ name, run }) => run || Object.hasOwn(handlers, name));
  return runnable.map(({ name, description, input_schema }) => ({
    name,
    description,
    schema: JSON.parse(shownSchema(JSON.stringify(input_schema))),
    isRun: !Object.hasOwn(handlers, name),
    invoke: invoker(name, Object.hasOwn(handlers, name) ? handlers[name] : undefined),
  }));
}

/** Runs a call by name. One of a tool that was not offered is still decided and recorded. */
export function byName(tools: BoundTool[], name: string): BoundTool["invoke"] {
  return tools.find((tool) => tool.name === name)?.invoke ?? invoker(name, lacking);
}

function invoker(name: string, handler?: AnyHandler): BoundTool["invoke"] {
  if (handler) return (gate, args, options) => gate.guard(name, handler)(args, options);
  return async (gate, args, options) => {
    const ended = await gate.call(name, args, options);
    const content = contentOf(ended);
    if (ended.outcome.status === "ok") return content;
    throw new Error([ended.error, content, ended.stderr].filter(Boolean).join("\n"));
  };
}

function lacking(): never {
  throw new Error("this tool was not offered, so nothing here can run it");
}
