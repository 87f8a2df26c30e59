// The columns of the tables of calls.

import { type Child, h } from "../dom.js";
import { badge, time } from "../format.js";
import type { Row } from "../worker/fields.js";

export interface Column {
  title: string;
  /** As `grid-template-columns` takes it. */
  width: string;
  /** Where it stands on a phone, which has room for four cells. */
  place: "title" | "subtitle" | "verdict" | "marks" | "none";
  cell(row: Row): Child;
}

const WHO: Column[] = [
  { title: "Time (UTC)", width: "148px", place: "subtitle", cell: (row) => time(row.time) },
  { title: "Agent", width: "1fr", place: "none", cell: (row) => row.agent },
  { title: "Tool", width: "1.2fr", place: "title", cell: (row) => row.tool },
];
const LOG: Column = { title: "Log", width: "2fr", place: "none", cell: (row) => row.log };

export const CALL_COLUMNS: Column[] = [
  ...WHO,
  { title: "Decision", width: "186px", place: "verdict", cell: badge },
  { title: "Outcome", width: "84px", place: "none", cell: (row) => row.status?.replace("_", " ") },
  {
    title: "Targets and values",
    width: "2.4fr",
    place: "marks",
    cell: (row) => [marks(row), h("span.targets", {}, subject(row))],
  },
];

export const TRIAL_COLUMNS: Column[] = [
  ...WHO,
  { title: "Targets", width: "1.6fr", place: "none", cell: (row) => row.targets.join(", ") },
  { title: "Was", width: "186px", place: "verdict", cell: badge },
  {
    title: "Would be",
    width: "186px",
    place: "marks",
    cell: ({ to }) => ["→ ", to ? badge(to) : "cannot be told"],
  },
];

/** With several logs, each row says which it is from. */
export function forLogs(columns: Column[], logs: number): Column[] {
  return logs > 1 ? columns.toSpliced(1, 0, LOG) : columns;
}

export function subject({ targets, recorded }: Row): string {
  return [targets.join(", "), recorded].filter(Boolean).join(" ");
}

function marks({ problem, replay, answer }: Row): Child {
  const tone = replay === "corrected" ? "skipped" : "deny";
  return [
    problem && problem !== "REPLAY_DISAGREES" && h("span.badge.deny", {}, problem),
    replay && replay !== "agrees" && h(`span.badge.${tone}`, {}, `replay ${replay}`),
    answer && h("span.badge.approval_required", {}, answer),
  ];
}
