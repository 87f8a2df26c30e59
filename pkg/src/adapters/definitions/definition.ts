// A tool in its author's words, which is what a manifest is drafted from and pins.

import { canonicalize } from "../../generated/verifier.js";
import { utf8 } from "../../json.js";
import { digest } from "../run.js";

export interface Definition {
  name: string;
  description: string;
  inputSchema: unknown;
}

/** Where `toolstamp import --tools` collects the tools that a module gates while it loads. */
export const COLLECTED = Symbol.for("toolstamp.collected");

export function digestOf(definition: Definition): string {
  return digest(canonicalize(utf8(JSON.stringify(definition))));
}

/** Whether the module is only being described. Its agents then get no tools. */
export function isCollected(tools: unknown): boolean {
  const collected = (globalThis as { [COLLECTED]?: unknown[] })[COLLECTED];
  return collected?.push(tools) !== undefined;
}

export function notGateable(name: unknown): TypeError {
  return new TypeError(
    `${name} is not a tool that runs in this process, so no gate can stop its calls; give it to the agent beside the gated tools, or leave it out`,
  );
}
