// Counts calls by verdict, over time and by each charted field.

import type { Verdict } from "toolstamp";
import { FIELDS, type FieldName, fieldsWith, type Row } from "./fields.js";

export type Counts = Record<Verdict, number>;

export interface Totals {
  count: number;
  verdicts: Counts;
  timeline: { start: number; step: number; buckets: Counts[] };
  breakdowns: [FieldName, [value: string, counts: Counts][]][];
}

const MAX_BUCKETS = 60;
/** In seconds, from one up to a week. */
const STEPS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 10_800, 21_600, 86_400, 604_800];

/** The rows are newest first. */
export function totals(rows: Row[]): Totals {
  const verdicts = none();
  for (const { decision } of rows) verdicts[decision]++;
  const breakdowns: Totals["breakdowns"] = fieldsWith("chart").map((name) => [
    name,
    breakdown(rows, name),
  ]);
  return { count: rows.length, verdicts, timeline: timeline(rows), breakdowns };
}

function none(): Counts {
  return { allow: 0, approval_required: 0, deny: 0 };
}

export function sum(counts: Counts): number {
  return counts.allow + counts.approval_required + counts.deny;
}

/** The hundred most frequent values, most frequent first. */
function breakdown(rows: Row[], name: FieldName): [string, Counts][] {
  const groups = new Map<string, Counts>();
  for (const row of rows) {
    const value = FIELDS[name].of(row);
    if (!value) continue;
    const counts = groups.get(value) ?? none();
    counts[row.decision]++;
    groups.set(value, counts);
  }
  return [...groups].sort(([, one], [, other]) => sum(other) - sum(one)).slice(0, 100);
}

function timeline(rows: Row[]): Totals["timeline"] {
  const [first, last] = [rows.at(-1)?.at ?? 0, rows[0]?.at ?? 0];
  const least = (last - first) / (MAX_BUCKETS - 1) / 1000;
  const step = 1000 * (STEPS.find((seconds) => seconds >= least) ?? Math.ceil(least));
  const start = Math.floor(first / step) * step;
  const buckets = Array.from({ length: Math.floor((last - start) / step) + 1 }, none);
  for (const { decision, at } of rows) {
    const bucket = buckets[Math.floor((at - start) / step)];
    if (bucket) bucket[decision]++;
  }
  return { start, step, buckets };
}
