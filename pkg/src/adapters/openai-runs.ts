// What the OpenAI Agents SDK shows of a run. It gives a tool no messages, and an agent one event.

import { Agent, type AgentInputItem, type RunContext } from "@openai/agents";
import type { Answer, GatedCall } from "./harness.js";
import { type Call, type Entry, type Run, textOf } from "./run.js";

/** Beyond it, the oldest call's refusal goes unrecorded, as it does in another process. */
const MAX_PAUSED = 1000;

/** By the run's `usage`, which it shares with the agents that it hands off to or calls as tools. */
const inputs = new WeakMap<object, Entry[]>();
/** The SDK tells a tool only the id of a call that was refused. */
const paused = new Map<string, Call>();
let isWatching = false;

/** A tool meets its agent only after `agent_start`, so every agent's event is listened to. */
export function watchRuns(): void {
  if (isWatching) return;
  isWatching = true;
  const prototype = Agent.prototype as { emit(type: string, ...args: unknown[]): boolean };
  const { emit } = prototype;
  prototype.emit = function (type, ...args) {
    if (type === "agent_start") started(args[0] as RunContext, args[2] as AgentInputItem[]);
    return emit.call(this, type, ...args);
  };
}

export function runOf(context: RunContext | undefined): Run<RunContext> {
  if (!context?.usage) return { context, history: [] };
  const history = [...(inputs.get(context.usage) ?? []), ...answered(context)];
  return { context, step: context.usage, history };
}

export function hasRefusal(context: RunContext): boolean {
  return paused.size > 0 && answered(context).some((entry) => entry.role === "call" && entry.fate);
}

export function answerOf(
  context: RunContext | undefined,
  toolName: string,
  callId?: string,
): Answer | undefined {
  const isYes = callId === undefined ? undefined : context?.isToolApproved({ toolName, callId });
  return isYes === undefined ? undefined : { isYes };
}

/** Whether the run is to pause. The SDK may ask again when it goes on. */
export async function pause(
  context: RunContext,
  call: Call,
  enter: () => Promise<GatedCall>,
): Promise<boolean> {
  if (answerOf(context, call.name, call.id) || !(await (await enter()).pauses())) return false;
  paused.set(`${call.name} ${call.id}`, call);
  if (paused.size > MAX_PAUSED) paused.delete(paused.keys().next().value ?? "");
  return true;
}

/** Once a model has spoken, an agent's input may be that model's words. */
function started({ usage }: RunContext, items: AgentInputItem[] = []): void {
  if (usage.requests === 0) inputs.set(usage, items.map(entryOf));
}

function entryOf(item: AgentInputItem): Entry {
  if (item.type === "function_call") {
    return { role: "call", call: { name: item.name, id: item.callId, args: undefined } };
  }
  if (!("role" in item)) return { role: "tool" };
  return item.role === "user"
    ? { role: "user", text: textOf(item.content) }
    : { role: "assistant" };
}

/** The calls that a person has answered, which are all that a restored run shows of its past. */
function answered(context: RunContext): Entry[] {
  return Object.entries(context.toJSON().approvals).flatMap(([name, { approved, rejected }]) => {
    const ids = (list: boolean | string[]) => (Array.isArray(list) ? list : []);
    const entry = (id: string, refused?: Call): Entry => ({
      role: "call",
      call: refused ?? { name, id, args: undefined },
      fate: refused && "refused",
    });
    const refusals = ids(rejected).map((id) => entry(id, paused.get(`${name} ${id}`)));
    return [...ids(approved).map((id) => entry(id)), ...refusals];
  });
}
