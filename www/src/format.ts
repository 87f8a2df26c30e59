// How values are shown.

import type { Reason, Verdict } from "toolstamp";
import { h } from "./dom.js";

export const VERDICTS: Record<Verdict, string> = {
  allow: "Allowed",
  approval_required: "Needs approval",
  deny: "Denied",
};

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
export function facts(pairs: [string, Parameters<typeof h>[2]][]): HTMLElement {
  const given = pairs.filter(([, value]) => (Array.isArray(value) ? value.length > 0 : value));
  const each = given.map(([term, value]) => [h("dt", {}, term), h("dd", {}, value)]);
  return h("dl.facts", {}, each);
}
