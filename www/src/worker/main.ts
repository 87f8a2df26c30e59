// The worker: it holds the logs and the verifier, so that the page never waits for either.

import { loadWasm } from "toolstamp";
import { loadAudit } from "../../../pkg/dist/wasm-audit.js";
import type { Input } from "../inputs.js";
import { signedBytes, verify } from "./documents.js";
import type { Row } from "./fields.js";
import { glimpse, judge, openLog, type Results } from "./logs.js";
import { type Filter, Index } from "./query.js";
import { type Format, saved } from "./save.js";
import { newId, sort } from "./sort.js";
import { type Counted, type Fault, faultOf, Trial } from "./trial.js";
import { messageOf } from "./words.js";

let index = new Index([]);
let trial: Trial | undefined;

const methods = {
  start: (wasm: ArrayBuffer) => loadWasm(wasm).then(loadAudit),
  newId,
  sort,
  glimpse,
  verify,
  signedBytes,

  async judge(inputs: Input[], shown: Set<number>): Promise<Results> {
    const judged = await judge(inputs, shown);
    if (!judged) throw new Error("the inputs have changed since");
    index = new Index(judged.rows);
    return judged.results;
  },

  select: (filter: Filter) => ({ totals: index.select(filter), choices: index.choices() }),
  rows: (start: number, count: number) => index.matching.slice(start, start + count),
  save: (format: Format) => saved(index.matching, format),

  /** The call whose decision or outcome stands on this line. */
  rowAt: (log: string, chain: string | null, line: number) =>
    index.all.find(
      (row) =>
        (row.line === line || row.outcome_line === line) && row.chain === chain && row.log === log,
    ),

  story({ reading, index: place }: Row) {
    const log = openLog(reading);
    const story = log.story(place);
    return index.all
      .flatMap((row) => {
        const events = row.reading === reading && story.get(row.index);
        const call = events && log.call(row.index);
        return call ? [{ row, call, events }] : [];
      })
      .reverse();
  },

  explain(row: Row) {
    const { reading, index: place, to } = row;
    const tried = to === undefined ? undefined : trial?.explain(to, row);
    return { explanation: openLog(reading).explain(place), tried };
  },

  latestPolicy() {
    const [last] = index.all;
    return last && openLog(last.reading).explain(last.index)?.policy;
  },

  async tryPolicy(policy: string | Uint8Array, signers: string[]): Promise<Fault | Counted> {
    const fault = faultOf(policy);
    if (fault) return fault;
    trial = new Trial(policy, index.all);
    return trial.counted(signers);
  },

  trialRows: (start: number, count: number) => trial?.rows.slice(start, start + count) ?? [],
};

export type Methods = typeof methods;

addEventListener("message", async ({ data }: MessageEvent) => {
  const { id, method, args } = data as { id: number; method: keyof Methods; args: unknown[] };
  try {
    postMessage({ id, result: await Reflect.apply(methods[method], undefined, args) });
  } catch (error) {
    postMessage({ id, error: messageOf(error) });
  }
});
