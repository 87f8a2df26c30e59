// Filters and counts the calls of a log.

import type { CallSummary, Verdict } from "toolstamp";

export interface Filter {
  text?: string | undefined;
  decision?: string | undefined;
  reason?: string | undefined;
  tool?: string | undefined;
  agent?: string | undefined;
  /** From and before, in milliseconds. */
  period?: [number, number] | undefined;
}

export type Counts = Record<Verdict, number>;
export type Facet = "reason" | "tool" | "agent";

export interface Totals {
  count: number;
  verdicts: Counts;
  timeline: { start: number; step: number; buckets: Counts[] };
  facets: Record<Facet, [name: string, counts: Counts][]>;
}

export interface Row extends CallSummary {
  index: number;
}

const MAX_BUCKETS = 60;
/** In seconds, from one up to a week. */
const STEPS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 10_800, 21_600, 86_400, 604_800];
const FACETS: Facet[] = ["reason", "tool", "agent"];

interface Entry {
  row: Row;
  at: number;
  text: string;
}

/** The calls, newest first, and those of them that match the latest filter. */
export class Index {
  readonly #all: Entry[];
  #matching: Entry[] = [];

  constructor(calls: readonly CallSummary[]) {
    const entry = (call: CallSummary, index: number): Entry => {
      const words = [
        call.agent,
        call.tool,
        call.reason,
        call.status,
        ...call.rules,
        ...call.targets,
      ];
      const text = words.join(" ").toLowerCase();
      return { row: { ...call, index }, at: Date.parse(call.time) || 0, text };
    };
    this.#all = calls.map(entry).reverse();
  }

  select(filter: Filter): Totals {
    const words = filter.text?.toLowerCase().split(" ").filter(Boolean) ?? [];
    const exact = [...FACETS, "decision" as const].filter((name) => filter[name] !== undefined);
    const [from, before] = filter.period ?? [-Infinity, Infinity];
    this.#matching = this.#all.filter(
      ({ row, at, text }) =>
        at >= from &&
        at < before &&
        exact.every((name) => row[name] === filter[name]) &&
        words.every((word) => text.includes(word)),
    );
    const by = (facet: Facet) => breakdown(this.#matching, facet);
    const verdicts = none();
    for (const { row } of this.#matching) verdicts[row.decision]++;
    return {
      count: this.#matching.length,
      verdicts,
      timeline: timeline(this.#matching),
      facets: { reason: by("reason"), tool: by("tool"), agent: by("agent") },
    };
  }

  rows(start: number, count: number): Row[] {
    return this.#matching.slice(start, start + count).map(({ row }) => row);
  }
}

function none(): Counts {
  return { allow: 0, approval_required: 0, deny: 0 };
}

export function sum(counts: Counts): number {
  return counts.allow + counts.approval_required + counts.deny;
}

/** The hundred most frequent values, most frequent first. */
function breakdown(entries: Entry[], facet: Facet): [string, Counts][] {
  const groups = new Map<string, Counts>();
  for (const { row } of entries) {
    const counts = groups.get(row[facet]) ?? none();
    counts[row.decision]++;
    groups.set(row[facet], counts);
  }
  return [...groups].sort(([, one], [, other]) => sum(other) - sum(one)).slice(0, 100);
}

function timeline(entries: Entry[]): Totals["timeline"] {
  const [first, last] = [entries.at(-1)?.at ?? 0, entries[0]?.at ?? 0];
  const least = (last - first) / (MAX_BUCKETS - 1) / 1000;
  const step = 1000 * (STEPS.find((seconds) => seconds >= least) ?? Math.ceil(least));
  const start = Math.floor(first / step) * step;
  const buckets = Array.from({ length: Math.floor((last - start) / step) + 1 }, none);
  for (const { row, at } of entries) {
    const bucket = buckets[Math.floor((at - start) / step)];
    if (bucket) bucket[row.decision]++;
  }
  return { start, step, buckets };
}
