// Writes calls as a file, oldest first.

import * as wasm from "../../../pkg/dist/generated/audit.js";
import type { Row } from "./fields.js";
import { openLog } from "./logs.js";

export type Format = "csv" | "json";

/** What the viewer knows of a call, beyond what `toolstamp audit export` writes. */
function beyond({ log, replay, problem, approvedBy }: Partial<Row>) {
  return { log, replay, problem, approved_by: approvedBy };
}

export function saved(newestFirst: Row[], format: Format): string {
  const rows = newestFirst.toReversed();
  if (format === "json") {
    const call = (row: Row) => ({ ...openLog(row.reading).call(row.index), ...beyond(row) });
    const lines = rows.map((row, at) => `${at > 0 ? "," : ""}\n${JSON.stringify(call(row))}`);
    return `[${lines.join("")}\n]\n`;
  }
  const more = (row: Row) => Object.values(beyond(row)).map((cell) => cell ?? "");
  const lines = rows.map((row) => openLog(row.reading).csvLine(row.index, more(row)));
  // Without the mark, Excel reads UTF-8 as its local code page.
  const header = `\ufeff${wasm.csvHeader(Object.keys(beyond({})))}`;
  return header + lines.join("");
}
