// The calls of a log: one filter over the timeline, the breakdowns and the table.

import { ask } from "../client.js";
import { button, fill, h } from "../dom.js";
import { count, time, VERDICTS } from "../format.js";
import type { Session } from "../session.js";
import type { Filter } from "../worker/query.js";
import { breakdowns, timeline } from "./charts.js";
import { showDetail } from "./detail.js";
import { CallTable } from "./table.js";

export function explorer(session: Session): HTMLElement {
  let filter: Filter = {};
  const [charts, chips] = [h("div.stack"), h("div.chips")];
  const found = h("p.muted", { role: "status" });
  const table = new CallTable((index) => void showDetail(session, index));

  async function narrow(change: Filter): Promise<void> {
    filter = { ...filter, ...change };
    const asked = filter;
    const totals = await ask("select", asked);
    if (asked !== filter) return;
    const pick = (more: Filter) =>
      void narrow(more).then(() => chips.querySelector("button")?.focus({ preventScroll: true }));
    fill(charts, timeline(totals, pick), breakdowns(totals, pick));
    fill(found, count(totals.count, "call"));
    fill(chips, (["reason", "tool", "agent", "period"] as const).map(chip));
    table.reset(totals.count);
  }

  function chip(name: "reason" | "tool" | "agent" | "period"): HTMLElement | undefined {
    const value = filter[name];
    if (value === undefined) return undefined;
    const text = typeof value === "string" ? value : value.map(time).join(" to ");
    const remove = () =>
      void narrow({ [name]: undefined }).then(() => search.focus({ preventScroll: true }));
    return button([h("span.unseen", {}, "Remove the filter "), `${name}: ${text}`], remove, "chip");
  }

  const search = h("input", {
    type: "search",
    placeholder: "Search agents, tools, rules, targets",
    "aria-label": "Search the calls",
  });
  search.addEventListener("input", () => void narrow({ text: search.value }));
  const choices = Object.entries(VERDICTS).map(([value, label]) => h("option", { value }, label));
  const decision = h(
    "select",
    { "aria-label": "Decision" },
    h("option", { value: "" }, "All decisions"),
    choices,
  );
  decision.addEventListener("change", () => void narrow({ decision: decision.value || undefined }));

  void narrow({});
  const tools = h(
    "div.toolbar",
    {},
    h("div.title", {}, h("h2", {}, "Calls"), found),
    search,
    decision,
  );
  return h("div.stack", {}, charts, h("section.card.calls", {}, tools, chips, table.element));
}
