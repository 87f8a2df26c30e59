// The page: a header with three tabs over one session.

import { fill, h, problem } from "./dom.js";
import { onDrop } from "./drop.js";
import { Session } from "./session.js";
import { documentView } from "./views/document.js";
import { logView } from "./views/log.js";
import { policyView } from "./views/policy.js";

const session = new Session();
const verifying = documentView(session);
const views: [string, HTMLElement][] = [
  ["Audit log", logView(session)],
  ["Verify a document", verifying.element],
  ["Try a policy", policyView(session)],
];
let current = 0;

const panels = views.map(([, view], at) =>
  h("div", { role: "tabpanel", id: `panel-${at}`, "aria-labelledby": `tab-${at}` }, view),
);
const tabs = views.map(([label], at) => {
  const attributes = {
    type: "button",
    role: "tab",
    id: `tab-${at}`,
    "aria-controls": `panel-${at}`,
  };
  return h("button", { ...attributes, click: () => show(at) }, label);
});

function show(chosen: number): void {
  current = chosen;
  for (const [at, tab] of tabs.entries()) {
    tab.setAttribute("aria-selected", String(at === chosen));
    tab.tabIndex = at === chosen ? 0 : -1;
    panels[at]?.toggleAttribute("hidden", at !== chosen);
  }
}

const tabList = h("div.tabs", { role: "tablist", "aria-label": "Views" }, tabs);
tabList.addEventListener("keydown", ({ key }) => {
  const moves: Record<string, number> = { ArrowLeft: current - 1, ArrowRight: current + 1 };
  const next = moves[key];
  if (next === undefined) return;
  show((next + tabs.length) % tabs.length);
  tabs[current]?.focus();
});

const errors = h("div");
session.onChange(() => fill(errors, session.error !== undefined && problem(session.error)));
onDrop((given) => {
  const [only, ...more] = given;
  if (current === 1 && only && more.length === 0 && /\.json$/i.test(only.file.name)) {
    void verifying.open(only.file);
  } else {
    void session.add(given);
  }
});

const brand = h("h1", {}, h("span.mark", { "aria-hidden": "true" }), "Toolstamp");
const offline = h("p.offline", {}, "Works offline. Nothing leaves this page.");
document.body.append(
  h("header", {}, h("div.bar", {}, brand, tabList, offline)),
  h("main", {}, errors, panels),
);
show(0);
