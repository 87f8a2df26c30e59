// `toolstamp/openai-agents`: tools for the OpenAI Agents SDK.

import {
  type FunctionTool,
  getCurrentSpan,
  type RunContext,
  type Tool,
  tool,
} from "@openai/agents";
import {
  hasDynamicFunctionToolApprovalPolicy,
  prepareFunctionToolInput,
} from "@openai/agents-core/utils/internal";
import { DeniedError } from "../denial.js";
import { stringifyExact } from "../exact.js";
import { JsonText, messageOf } from "../json.js";
import type { Gate } from "../node/types.js";
import { type BoundTool, bind, type Handlers } from "./bind.js";
import { dataUrl, Pictured } from "./content.js";
import { digestOf, isCollected, notGateable } from "./definitions/definition.js";
import { definitionOf } from "./definitions/openai-agents.js";
import { type AdapterOptions, Harness } from "./harness.js";
import { answerOf, hasRefusal, pause, runOf, watchRuns } from "./openai-runs.js";

export type Options<Context = unknown> = AdapterOptions<RunContext<Context>>;

/** What the SDK tells the model of an error, unless the tool has words of its own. */
const USUAL_FAILURE = "An error occurred while running the tool. Please try again.";

type Details = Parameters<FunctionTool["invoke"]>[2];

/** For an agent's `tools`. A denial is the tool's output, with its reason code. */
export function gatedTools<Context = unknown>(
  gate: Gate,
  given: readonly Tool<Context>[] | Handlers = {},
  options: Options<Context> = {},
): Tool<Context>[] {
  if (isCollected(given)) return [];
  watchRuns();
  const isByName =
    !Array.isArray(given) && Object.values(given).every((one) => typeof one === "function");
  const harness = new Harness(gate, options as Options, isByName ? "handlers" : "tools");
  if (isByName) return bind(gate, given as Handlers).map((bound) => fromManifest(harness, bound));
  const described = Object.values(given as readonly FunctionTool[]).map((own) => {
    if (own?.type !== "function") throw notGateable(own?.name ?? own);
    return { own, name: own.name, definition: digestOf(definitionOf(own)) };
  });
  return harness.admit(described).map(({ own, definition }) => gated(harness, own, definition));
}

/** What the SDK's `invoke` returned for an error that it had caught. */
class Failure {
  readonly output: unknown;

  constructor(output: unknown) {
    this.output = output;
  }
}

function gated(harness: Harness<RunContext>, own: FunctionTool, definition: string): FunctionTool {
  const { name } = own;
  const parse = (text: string) => prepareFunctionToolInput(own, text)?.result;
  const enter = (context: RunContext, args: unknown, id: string | undefined) =>
    harness.enter(runOf(context), { name, id, args }, definition);
  const execute = async (args: unknown, context: RunContext, details: Details) => {
    const [id, text] = [details?.toolCall?.callId, JSON.stringify(args)];
    const [call, parsed] = [await enter(context, args, id), parse(text)];
    if (parsed?.success === false) {
      await call.record("invalid");
      // For the SDK's own answer. It parses again, so it gets text that fails whatever happens.
      return own.invoke(context, parse(text)?.success === false ? text : "{", details);
    }
    call.parsedAs(parsed?.value ?? args).answered(answerOf(context, name, id));
    const work = async (moved: unknown) => {
      const span = getCurrentSpan();
      const before = span?.error;
      const output = await own.invoke(context, moved ? JSON.stringify(moved) : text, details);
      if (span?.error !== before || output === USUAL_FAILURE) throw new Failure(output);
      return output;
    };
    return call.run(work, details?.signal).catch((error: unknown) => {
      if (error instanceof Failure) return error.output;
      if (error instanceof DeniedError) return `Error: ${error.message}`;
      throw error;
    });
  };
  // The runner inspects the input only for an `invoke` that `tool` has made.
  const { invoke } = tool({
    name,
    description: own.description,
    parameters: { type: "object" } as never,
    strict: false,
    execute: (args, context, details) => execute(args, context as RunContext, details),
    errorFunction: null,
  });
  return pausing(harness, { ...own, invoke }, async (context, args, id) => {
    const parsed = parse(JSON.stringify(args));
    const input = parsed?.success ? parsed.value : args;
    const isOwn = await own.needsApproval?.(context, input as never, id);
    if (parsed?.success === false) return isOwn;
    const call = async () => (await enter(context, args, id)).parsedAs(input);
    return (await pause(context, { name, id, args }, call)) || isOwn;
  });
}

function fromManifest(harness: Harness<RunContext>, bound: BoundTool): FunctionTool {
  const { name, description, schema, invoke } = bound;
  const made = tool({
    name,
    description,
    // The SDK passes any schema through, though its type names only the simplest.
    parameters: schema as never,
    strict: false,
    async execute(parsed, context, details) {
      const [id, args] = [
        details?.toolCall?.callId,
        asWritten(parsed, details?.toolCall?.arguments),
      ];
      const call = await harness.enter(runOf(context), { name, id, args });
      call.answered(answerOf(context, name, id));
      const options = { signal: details?.signal, callId: id };
      return output(await call.within((gate) => invoke(gate, args, options)));
    },
    errorFunction: (_, error) => `Error: ${messageOf(error)}`,
  });
  // The SDK turns "-" into "_", which could give two tools one name.
  return pausing(harness, { ...made, name } as FunctionTool, (context, args, id) => {
    const call = { name, id, args };
    return pause(context, call, () => harness.enter(runOf(context), call));
  });
}

/** With a function for `needsApproval`, the SDK also pauses for a call whose text is not JSON. */
function pausing(
  harness: Harness<RunContext>,
  own: FunctionTool,
  asks: FunctionTool["needsApproval"],
): FunctionTool {
  const policy = () =>
    hasDynamicFunctionToolApprovalPolicy(own) || harness.mayPause(own.name)
      ? asks
      : own.needsApproval;
  const made: FunctionTool = {
    ...own,
    needsApproval: policy(),
    async isEnabled(context, agent) {
      made.needsApproval = policy();
      if (hasRefusal(context)) await harness.catchUp(runOf(context));
      return typeof own.isEnabled === "function"
        ? own.isEnabled(context, agent)
        : (own.isEnabled ?? true);
    },
  };
  return made;
}

/** The SDK's parsing rounds a 64-bit id. Arguments that were changed since are taken as they are. */
function asWritten(args: unknown, text: string | undefined): unknown {
  const isSource =
    text && /\d{16}/.test(text) && JSON.stringify(JSON.parse(text)) === JSON.stringify(args);
  return isSource ? new JsonText(text) : args;
}

function output(result: unknown): unknown {
  if (result instanceof Pictured)
    return result.map((part) => ({ type: "image", image: dataUrl(part) }));
  try {
    JSON.stringify(result);
    return result;
  } catch {
    // The SDK cannot write a BigInt.
    return stringifyExact(result);
  }
}
