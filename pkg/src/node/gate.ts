// One agent's gate over a project on disk.

import { join, resolve } from "node:path";
import type { Decision, JsonValue, Manifest } from "../generated/types.js";
import { Request } from "../generated/verifier.js";
import { type Arguments, encodeArguments, type JsonSource, jsonBytes, withCause } from "../json.js";
import { checkOptions } from "../options.js";
import { loadWasm } from "../wasm.js";
import type { CallResult } from "./binary.js";
import { fs } from "./builtins.js";
import { DeniedError, type GateDecision } from "./denial.js";
import { type Layout, Project, type Recorded } from "./project.js";

export interface GateOptions {
  /** Who makes the calls. */
  agent: string;
  /** The folder that holds `.toolstamp/`. Default: `TOOLSTAMP_ROOT`, else the current directory. */
  root?: string;
  /** A folder of trusted keys, instead of `.toolstamp/trust`. */
  trust?: string;
  /** Deny every call unless a trusted key has signed the policy. */
  requireSignedPolicy?: boolean;
  /** The native binary, for `call`. Default: `TOOLSTAMP_BIN`, else `toolstamp` on `PATH`. */
  binary?: string;
}

export interface CallOptions {
  /** Ends a `call`, and is passed on to a guarded handler. */
  signal?: AbortSignal | undefined;
  /** An approval's content. Default: the one that `toolstamp approve` left in the project. */
  approval?: JsonSource | undefined;
}

export interface HandlerContext<Args> {
  /** The arguments, with each path target replaced by the absolute path that was judged. */
  resolved: Args;
  decision: Decision;
  signal: AbortSignal | undefined;
}

/** Runs a tool. `args` is a copy of what was judged, so it fits the manifest's schema. */
export type Handler<Args = Record<string, JsonValue>, Result = unknown> = (
  args: Args,
  context: HandlerContext<Args>,
) => Result;

/** Each decision rests on the files as they are at that moment. */
export interface Gate {
  /** The verified manifests that this agent may be shown, by name. */
  tools(): Manifest[];
  /** The decision. Nothing is recorded, and no approval is spent. */
  check(tool: string, args: unknown, options?: CallOptions): Promise<Decision>;
  /** The decision, once it is on disk. */
  authorize(tool: string, args: unknown, options?: CallOptions): Promise<GateDecision>;
  /** A function that runs the handler only when allowed, and records the outcome. */
  guard<Args = Record<string, JsonValue>, Result = unknown>(
    tool: string,
    handler: Handler<Args, Result>,
  ): (args: unknown, options?: CallOptions) => Promise<Awaited<Result>>;
  /** Runs a tool that has `run`, through the native binary. */
  call(tool: string, args: unknown, options?: CallOptions): Promise<CallResult>;
  /** Waits for the calls under way, and releases the log. */
  close(): Promise<void>;
}

const OPTION_TYPES = {
  agent: "string",
  root: "string",
  trust: "string",
  requireSignedPolicy: "boolean",
  binary: "string",
};

/**
 * Rejects on an empty trust store or an invalid policy. `guard` and `call` reject with a
 * `DeniedError` unless the call is allowed.
 */
export async function openGate(options: GateOptions): Promise<Gate> {
  checkOptions(options, OPTION_TYPES);
  if (options.agent === undefined) {
    throw new TypeError("openGate needs the option agent, a name from the policy");
  }
  const root = resolve(options.root ?? process.env.TOOLSTAMP_ROOT ?? ".");
  if (!fs.existsSync(join(root, ".toolstamp"))) {
    throw new Error(`${root} has no .toolstamp folder; run \`toolstamp init\` there, or set root`);
  }
  await loadWasm();
  const layout = {
    root: fs.realpathSync.native(root),
    trust: options.trust === undefined ? undefined : resolve(options.trust),
    requireSignedPolicy: options.requireSignedPolicy ?? false,
  };
  return new ProjectGate(layout, options.agent, options.binary ?? process.env.TOOLSTAMP_BIN);
}

class ProjectGate implements Gate {
  readonly #layout: Layout;
  readonly #agent: string;
  readonly #binary: string;
  readonly #project: Project;
  readonly #running = new Set<Promise<unknown>>();
  #closing: Promise<void> | undefined;

  constructor(layout: Layout, agent: string, binary = "toolstamp") {
    this.#layout = layout;
    this.#agent = agent;
    this.#binary = binary;
    this.#project = new Project(layout);
  }

  tools(): Manifest[] {
    this.#assertOpen();
    return this.#project.tools(this.#agent);
  }

  async check(tool: string, args: unknown, options: CallOptions = {}): Promise<Decision> {
    this.#assertOpen();
    const encoded = encodeArguments(args);
    return withCause(this.#project.check(this.#request(tool, encoded, options)), encoded);
  }

  authorize(tool: string, args: unknown, options: CallOptions = {}): Promise<GateDecision> {
    return this.#track(() => this.#authorize(tool, args, options));
  }

  guard<Args, Result>(tool: string, handler: Handler<Args, Result>) {
    return (args: unknown, options: CallOptions = {}): Promise<Awaited<Result>> =>
      this.#track(async (): Promise<Awaited<Result>> => {
        const { signal } = options;
        signal?.throwIfAborted();
        const { decision, ticket } = await this.#record(tool, args, options);
        if (!ticket) throw new DeniedError(decision);
        try {
          signal?.throwIfAborted();
          const resolved = ticket.resolved as Args;
          const result = await handler(ticket.judged as Args, { resolved, decision, signal });
          if (Object.prototype.toString.call(result).endsWith("Generator]")) {
            throw new TypeError(
              "a handler cannot be a generator, whose work would follow its outcome",
            );
          }
          ticket.finish("ok", result);
          return result;
        } catch (error) {
          ticket.finish(signal?.aborted ? "cancelled" : "failed");
          throw error;
        }
      });
  }

  call(tool: string, args: unknown, options: CallOptions = {}): Promise<CallResult> {
    return this.#track(async () => {
      const call = {
        ...this.#layout,
        binary: this.#binary,
        agent: this.#agent,
        tool: String(tool),
        args: encodeArguments(args),
        approval: approvalOf(options),
        signal: options.signal,
      };
      // Starting processes takes modules that are slow to load, and many harnesses never do.
      const { callBinary } = await import("./binary.js");
      return callBinary(call).catch(async (error: unknown) => {
        // The binary does not open on a broken configuration, but an open gate denies and records.
        if (error instanceof DeniedError || call.signal?.aborted) throw error;
        const { reason } = this.#project.check(this.#request(tool, call.args, options));
        if (reason !== "CONFIG_INVALID" && reason !== "UNKNOWN_TOOL") throw error;
        throw new DeniedError(await this.#authorize(tool, args, options));
      });
    });
  }

  close(): Promise<void> {
    this.#closing ??= Promise.allSettled(this.#running).then(() => this.#project.close());
    return this.#closing;
  }

  async #authorize(tool: string, args: unknown, options: CallOptions): Promise<GateDecision> {
    const { decision, ticket } = await this.#record(tool, args, options);
    ticket?.release();
    return decision;
  }

  async #record(tool: string, args: unknown, options: CallOptions): Promise<Recorded> {
    const encoded = encodeArguments(args);
    const recorded = await this.#project.authorize(this.#request(tool, encoded, options));
    return { ...recorded, decision: withCause(recorded.decision, encoded) };
  }

  #request(tool: string, args: Arguments, options: CallOptions): Request {
    return new Request(String(tool), this.#agent, args.bytes, approvalOf(options));
  }

  async #track<T>(work: () => Promise<T>): Promise<T> {
    this.#assertOpen();
    const running = work();
    this.#running.add(running);
    try {
      return await running;
    } finally {
      this.#running.delete(running);
    }
  }

  #assertOpen(): void {
    if (this.#closing) throw new Error("the gate is closed; open another with openGate");
  }
}

function approvalOf({ approval }: CallOptions): Uint8Array | undefined {
  return approval === undefined ? undefined : jsonBytes(approval);
}
