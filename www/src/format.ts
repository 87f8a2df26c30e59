// How values are shown.

import type { Reason, Verdict } from "toolstamp";
import { type Child, h } from "./dom.js";

export type Tone = "good" | "caution" | "bad" | "skipped";

/** A tick, a cross or the like, in the tone of what it stands in. */
export function sign(): HTMLElement {
  return h("span.sign", { "aria-hidden": "true" });
}

/** A key by what the reader calls it, with its id. */
export function keyName(signer: string, owners: Map<string, string>): Child {
  const owner = owners.get(signer);
  return [owner && [h("strong", {}, owner), " "], h("code", {}, signer)];
}

export function count(number: number, noun?: string): string {
  const digits = number.toLocaleString("en");
  return noun ? `${digits} ${noun}${number === 1 ? "" : "s"}` : digits;
}

/** In UTC, as the log has it. */
export function time(instant: string | number): string {
  const text = typeof instant === "string" ? instant : new Date(instant).toISOString();
  return text.slice(0, 19).replace("T", " ");
}

export function badge({ decision, reason }: { decision: Verdict; reason: Reason }): HTMLElement {
  return h(`span.badge.${decision}`, {}, reason);
}

/** Pairs of a term and its value. Those with no value are left out. */
export function facts(pairs: [string, Child][]): HTMLElement {
  const given = pairs.filter(([, value]) => (Array.isArray(value) ? value.length > 0 : value));
  const each = given.map(([term, value]) => [h("dt", {}, term), h("dd", {}, value)]);
  return h("dl.facts", {}, each);
}
