// The tab that tries another policy on the open log.

import { ask } from "../client.js";
import { button, type Child, fill, h, picker, problem } from "../dom.js";
import { badge, count, time } from "../format.js";
import type { Session } from "../session.js";
import type { Methods } from "../worker/main.js";
import { showDetail } from "./detail.js";

type Trial = ReturnType<Methods["tryPolicy"]>;

export function policyView(session: Session): HTMLElement {
  const text = h("textarea", { id: "policy", spellcheck: "false" });
  const result = h("div.stack", { "aria-live": "polite" });
  const invitation =
    "Edit the log's latest policy, or open another, to see which past calls it would decide differently.";

  async function run(): Promise<void> {
    fill(result, h("progress", { "aria-label": "Deciding every call again" }));
    fill(
      result,
      await ask("tryPolicy", text.value).then((trial) => shown(session, trial), problem),
    );
  }

  async function open([file]: File[]): Promise<void> {
    text.value = (await file?.text()) ?? text.value;
    await run();
  }

  const actions = h(
    "div.actions",
    {},
    picker("Open a policy", {}, (files) => void open(files)),
    button("Try this policy", run, "primary"),
  );
  const editor = h(
    "section.card.stack",
    {},
    h("h2", {}, h("label", { for: "policy" }, "Policy to try")),
    text,
    actions,
  );
  const halves = h(
    "div.halves",
    {},
    editor,
    h("section.card.stack", {}, h("h2", {}, "What would change"), result),
  );
  const empty = h(
    "section.card.hero",
    {},
    h("h2", {}, "Open a log first"),
    h("p.muted", {}, "A policy is tried on the calls of the log in the first tab."),
  );

  let tried = session.files;
  session.onChange(async () => {
    [halves.hidden, empty.hidden] = [!session.report, Boolean(session.report)];
    if (session.busy || tried === session.files) return;
    tried = session.files;
    fill(result, h("p.muted", {}, invitation));
    const latest = await ask("latestPolicy");
    if (latest) text.value = JSON.stringify(latest, null, 2);
  });
  return h("div", {}, empty, halves);
}

function shown(session: Session, { counts, changed, unknown }: Trial): Child {
  const list = (title: string, all: number, changes: Trial["changed"]) => {
    const each = changes.map(({ call, to, index }) => {
      const who = h(
        "span",
        {},
        h("strong", {}, call.tool),
        " by ",
        call.agent,
        h("span.muted", {}, ` ${time(call.time)}`),
      );
      const verdicts = h("span", {}, badge(call), to && [" becomes ", badge(to)]);
      return h(
        "li",
        {},
        button([who, verdicts], () => void showDetail(session, index), "change"),
      );
    });
    const heading = all > each.length ? `${title} (the latest ${each.length})` : title;
    return all > 0 && [h("h3", {}, heading), h("ul.trial", {}, each)];
  };
  return [
    h(
      "p",
      {},
      h("strong", {}, `${count(counts.changed)} of ${count(counts.calls, "call")} would change.`),
      counts.unknown > 0 &&
        ` ${count(counts.unknown)} cannot be told, because the log holds no arguments.`,
    ),
    list("Would change", counts.changed, changed),
    list("Cannot be told", counts.unknown, unknown),
  ];
}
