// Filters the calls of the logs that are shown.

import { FIELDS, type FieldName, fieldsWith, type Row } from "./fields.js";
import { type Totals, totals } from "./totals.js";

export type Filter = Partial<Record<FieldName | "search", string | undefined>> & {
  /** In milliseconds, as is `before`. */
  from?: number | undefined;
  before?: number | undefined;
};

/** For each field that some call has a value for, the values to choose from. */
export type Choices = Map<FieldName, string[]>;

/** A longer list is of no use, and the search finds the rest. */
const MAX_CHOICES = 1000;
const ALL = fieldsWith("chart", "list", "text");
/** A word from the log's name would find every call. */
const SEARCHED = ALL.filter((name) => name !== "log");

/** The calls, newest first, and those of them that match the latest filter. */
export class Index {
  readonly all: Row[];
  matching: Row[] = [];
  /** What the search looks in. It is made when first needed, to keep a log quick to open. */
  readonly #texts: string[] = [];

  constructor(rows: Row[]) {
    this.all = rows;
  }

  select(filter: Filter): Totals {
    const words = filter.search?.toLowerCase().split(" ").filter(Boolean) ?? [];
    const tests = ALL.flatMap((name) => (filter[name] ? [test(name, filter[name])] : []));
    const { from = -Infinity, before = Infinity } = filter;
    this.matching = this.all.filter(
      (row, place) =>
        row.at >= from &&
        row.at < before &&
        tests.every((passes) => passes(row)) &&
        words.every((word) => this.#text(row, place).includes(word)),
    );
    return totals(this.matching);
  }

  choices(): Choices {
    const choices: Choices = new Map();
    for (const name of fieldsWith("list", "text")) {
      const { of, control } = FIELDS[name];
      const values = new Set<string>();
      for (const row of this.all) {
        const value = of(row);
        if (value && values.add(value).size === (control === "text" ? 1 : MAX_CHOICES)) break;
      }
      if (values.size > 0) choices.set(name, [...values].sort());
    }
    return choices;
  }

  #text(row: Row, place: number): string {
    this.#texts[place] ??= [
      ...SEARCHED.map((name) => FIELDS[name].of(row)),
      row.decision,
      row.answer,
      row.call_id,
      ...row.rules,
    ]
      .join(" ")
      .toLowerCase();
    return this.#texts[place];
  }
}

function test(name: FieldName, wanted: string): (row: Row) => boolean {
  const { of, control } = FIELDS[name];
  const part = wanted.toLowerCase();
  if (control === "text") return (row) => Boolean(of(row)?.toLowerCase().includes(part));
  return (row) => of(row) === wanted;
}
