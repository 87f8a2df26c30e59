// Keeps the logs of the account open, gives each seal its log, and reports on the logs shown.

import type { CallSummary, Report } from "toolstamp";
import * as wasm from "../../../pkg/dist/generated/audit.js";
import { Log, sizeOf } from "../../../pkg/dist/log.js";
import { checkSize } from "../../../pkg/dist/size.js";
import {
  areKin,
  type Input,
  type LogInput,
  ofType,
  owners,
  pems,
  type SealInput,
} from "../inputs.js";
import { type Row, rowsOf } from "./fields.js";
import { readable } from "./read.js";
import { messageOf } from "./words.js";

/** A smaller log is checked before anyone could read its rows. */
const WORTH_A_GLIMPSE = 2 << 20;
const GLIMPSE_BYTES = 48 << 10;
const GLIMPSE_ROWS = 40;

export type LogResult = { id: number; name: string } & (
  | { report: Report }
  | { report?: undefined; problem: string }
);

export interface Results {
  /** Those that are shown. */
  logs: LogResult[];
  /** By each seal's id, the logs that it is held against. */
  seals: Map<number, number[]>;
  /** Differs whenever other calls are shown. */
  readings: string;
}

interface Opening {
  /** The log, or why it did not open. */
  done: Promise<Log | string>;
  log?: Log;
  size: number;
  read: number;
}

/** By each log's `reading`. */
const openings = new Map<number, Opening>();
let turns = 0;

export function openLog(reading: number): Log {
  const log = openings.get(reading)?.log;
  if (!log) throw new Error("that log is no longer open");
  return log;
}

/** `undefined` if a later account has come in the meantime. */
export async function judge(inputs: Input[], shown: Set<number>) {
  const turn = ++turns;
  const logs = ofType(inputs, "log");
  closeAllBut(logs.filter(({ problem }) => !problem));
  const opened = await Promise.all(
    logs.map(async (input) => ({ input, log: input.problem ?? (await open(input)) })),
  );
  if (turn !== turns) return undefined;

  const seals = ofType(inputs, "seal");
  const homes = new Map(seals.map((seal) => [seal.id, homesOf(seal, opened)]));
  const keys = {
    trust: pems(inputs, "signer"),
    approvers: pems(inputs, "approver"),
    offered: pems(inputs, undefined),
  };
  const visible = opened.filter(({ input }) => shown.has(input.id));
  const rows: Row[][] = [];
  const results = visible.map(({ input, log }): LogResult => {
    const { id, name } = input;
    if (typeof log === "string") return { id, name, problem: log };
    const own = seals.filter((seal) => homes.get(seal.id)?.includes(id));
    const report = log.report({ ...keys, seals: own.map(({ bytes }) => bytes) });
    rows.push(rowsOf(log.calls, input, report.problems, owners(inputs)));
    return { id, name, report };
  });
  const readings = visible.map(({ input }) => `${input.reading}${input.problem ?? ""}`).join();
  return { results: { logs: results, seals: homes, readings }, rows: newestFirst(rows) };
}

/** The last calls of the logs that have yet to be read. Nothing about them is checked. */
export async function glimpse(logs: LogInput[]): Promise<Row[]> {
  const unread = logs.filter(({ reading }) => !openings.get(reading)?.log);
  if (sizeOf(unread.flatMap(({ parts }) => parts)) < WORTH_A_GLIMPSE) return [];
  const ends = unread.flatMap((log) =>
    log.parts
      .filter(({ kind }) => kind !== "stored")
      .map(async ({ name, file }) => {
        // If it cannot be read, the reading proper will say so.
        const end = await readable(file)
          .slice(-GLIMPSE_BYTES, file.size)
          .arrayBuffer()
          .catch(() => new ArrayBuffer(0));
        const calls: CallSummary[] = JSON.parse(wasm.glimpse(name, new Uint8Array(end)));
        return rowsOf(calls, log, [], new Map());
      }),
  );
  return newestFirst(await Promise.all(ends)).slice(0, GLIMPSE_ROWS);
}

function newestFirst(lists: Row[][]): Row[] {
  return ([] as Row[])
    .concat(...lists)
    .sort((one, other) => one.at - other.at)
    .reverse();
}

/**
 * The logs that a seal fits. It is also held against the log that it came with, which it then
 * accuses, unless it plainly belongs to another.
 */
function homesOf(seal: SealInput, opened: { input: LogInput; log: Log | string }[]): number[] {
  const fitted = opened.filter(({ log }) => typeof log !== "string" && log.isFittedBy(seal.bytes));
  const homes = fitted.map(({ input }) => input);
  const own = opened.find(({ input }) => input.id === seal.log)?.input;
  if (own && (homes.length === 0 || homes.some((home) => areKin(home, own)))) homes.push(own);
  return [...new Set(homes.map(({ id }) => id))];
}

function closeAllBut(logs: LogInput[]): void {
  for (const [reading, { done }] of openings) {
    if (logs.some((log) => log.reading === reading)) continue;
    openings.delete(reading);
    void done.then((log) => typeof log !== "string" && log.close());
  }
}

async function open({ reading, parts }: LogInput): Promise<Log | string> {
  const known = openings.get(reading);
  if (known) return known.done;
  const size = sizeOf(parts);
  try {
    checkSize([...openings.values()].reduce((sum, other) => sum + other.size, size));
  } catch (error) {
    const others = openings.size > 0 ? "with the other logs that are open, " : "";
    return others + messageOf(error);
  }
  const onProgress = (fraction: number) => {
    if (!openings.has(reading)) throw new Error("the log was removed");
    opening.read = fraction * size;
    const pending = [...openings.values()].filter(({ log }) => !log);
    const total = (member: "read" | "size") => pending.reduce((sum, one) => sum + one[member], 0);
    postMessage({ progress: total("read") / total("size") });
  };
  const files = parts.map((part) => ({ ...part, file: readable(part.file) }));
  const done = Log.read(files, onProgress).then(
    (log) => Object.assign(opening, { log }).log,
    (error: unknown) => {
      Object.assign(opening, { size: 0, read: 0 });
      return messageOf(error);
    },
  );
  const opening: Opening = { done, size, read: 0 };
  openings.set(reading, opening);
  return done;
}
