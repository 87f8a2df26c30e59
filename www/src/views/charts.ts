// The timeline and the breakdowns. Choosing a bar narrows the filter.

import type { Verdict } from "toolstamp";
import { h } from "../dom.js";
import { count, time } from "../format.js";
import { FIELDS } from "../worker/fields.js";
import type { Filter } from "../worker/query.js";
import { type Counts, sum, type Totals } from "../worker/totals.js";
import { VERDICTS } from "../worker/words.js";

type Pick = (filter: Filter) => void;

const ORDER = Object.keys(VERDICTS) as Verdict[];

export function timeline(
  { timeline: { start, step, buckets }, verdicts, count: all }: Totals,
  pick: Pick,
): HTMLElement {
  const most = Math.max(1, ...buckets.map(sum));
  const bars = buckets.map((counts, at) => {
    if (sum(counts) === 0) return h("span");
    const period = { from: start + at * step, before: start + (at + 1) * step };
    const label = `${time(period.from)}: ${described(counts)}`;
    const attributes = { type: "button", title: label, "aria-label": label, tabindex: -1 };
    return h("button", { ...attributes, click: () => pick(period) }, stack(counts, most));
  });
  const legend = ORDER.map((verdict) =>
    h(
      "li",
      {},
      h(`span.swatch.${verdict}`),
      h("strong", {}, count(verdicts[verdict])),
      VERDICTS[verdict].toLowerCase(),
    ),
  );
  const ends = [start, start + buckets.length * step].map((end) =>
    h("span", {}, `${time(end)} UTC`),
  );
  return h(
    "section.card",
    {},
    h("div.toolbar", {}, h("h2", {}, "Timeline"), h("ul.legend", {}, legend)),
    all === 0
      ? h("p.muted", {}, "No call matches.")
      : [
          h("p.scale", {}, count(most, "call")),
          roving(h("div.timeline", { role: "toolbar", "aria-label": "Periods" }, bars)),
          h("div.axis", {}, ends),
        ],
  );
}

export function breakdowns(totals: Totals, pick: Pick): HTMLElement {
  const cards = totals.breakdowns.map(([field, values]) => {
    const title = `By ${FIELDS[field].label.toLowerCase()}`;
    const most = Math.max(1, ...values.map(([, counts]) => sum(counts)));
    const bars = values.map(([name, counts]) =>
      h(
        "button",
        {
          type: "button",
          tabindex: -1,
          title: described(counts),
          click: () => pick({ [field]: name }),
        },
        h("span.name", {}, name),
        h("span.number", {}, count(sum(counts))),
        h("span.track", {}, stack(counts, most)),
      ),
    );
    const list = h(
      "div.breakdown",
      { role: "toolbar", "aria-orientation": "vertical", "aria-label": title },
      bars,
    );
    return h("section.card", {}, h("h2", {}, title), roving(list));
  });
  return h("div.columns", {}, cards);
}

function described(counts: Counts): string {
  const present = ORDER.filter((verdict) => counts[verdict] > 0);
  return present
    .map((verdict) => `${count(counts[verdict])} ${VERDICTS[verdict].toLowerCase()}`)
    .join(", ");
}

function stack(counts: Counts, most: number): HTMLElement[] {
  return ORDER.filter((verdict) => counts[verdict] > 0).map((verdict) => {
    const part = h(`span.part.${verdict}`);
    part.style.flexBasis = `${(100 * counts[verdict]) / most}%`;
    return part;
  });
}

/** Makes a group of buttons one tab stop, with the arrow keys moving within it. */
function roving(group: HTMLElement): HTMLElement {
  const buttons = [...group.querySelectorAll("button")];
  buttons[0]?.setAttribute("tabindex", "0");
  group.addEventListener("keydown", (event) => {
    const moves: Record<string, number> = {
      ArrowLeft: -1,
      ArrowUp: -1,
      ArrowRight: 1,
      ArrowDown: 1,
    };
    const move = moves[event.key];
    if (move === undefined) return;
    event.preventDefault();
    buttons[buttons.indexOf(event.target as HTMLButtonElement) + move]?.focus();
  });
  return group;
}
