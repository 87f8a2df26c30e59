// The first tab: empty, reading, or an open log.

import { onProgress, sampleLog } from "../client.js";
import { button, type Child, fill, h, picker } from "../dom.js";
import { count } from "../format.js";
import type { Session } from "../session.js";
import { explorer } from "./explorer.js";
import { verdict } from "./verdict.js";

export function logView(session: Session): HTMLElement {
  const progress = h("progress", { "aria-label": "Reading the log" });
  onProgress((fraction) => {
    progress.value = fraction;
  });
  const [start, top, calls] = [h("div"), h("div.stack"), h("div")];
  const opened = h("div.stack", {}, top, calls);
  let explored = session.files;
  session.onChange(() => {
    const { report, busy, files } = session;
    opened.hidden = busy || !report;
    progress.removeAttribute("value");
    fill(start, busy ? reading(progress) : !report && empty(session));
    if (busy || !report) return;
    fill(
      top,
      h("div.actions", {}, h("p.source", {}, source(files)), openers(session)),
      verdict(session, report),
    );
    if (explored !== files) fill(calls, explorer(session));
    explored = files;
  });
  return h("div", {}, start, opened);
}

function source(files: File[]): string {
  return files.length > 3 ? count(files.length, "file") : files.map(({ name }) => name).join(", ");
}

function openers(session: Session, kind?: string): Child {
  const take = (inFolder: boolean) => (files: File[]) =>
    void session.add(files.map((file) => ({ file, inFolder })));
  return [
    picker("Open files", { multiple: true }, take(false), kind),
    picker("Open a folder", { webkitdirectory: true }, take(true)),
  ];
}

function reading(progress: HTMLElement): HTMLElement {
  const note = h("p.muted", {}, "Every link is checked and every decision computed again.");
  return h("section.card.hero", { role: "status" }, h("h2", {}, "Reading the log"), note, progress);
}

function empty(session: Session): HTMLElement {
  const openSample = async () => session.add([{ file: await sampleLog(), inFolder: false }]);
  const held = session.keys.size;
  const hint = (title: string, ...text: Child[]) =>
    h("li", {}, h("h3", {}, title), h("p", {}, text));
  return h(
    "div.stack",
    {},
    h(
      "section.card.hero.drop",
      {},
      h("h2", {}, "Check what an agent did"),
      h(
        "p.muted",
        {},
        "Drop an audit folder or an evidence file here, with the public keys that you trust.",
      ),
      h("div.actions", {}, openers(session, "primary"), button("Open the sample log", openSample)),
      held > 0 && h("p", { role: "status" }, `${count(held, "key")} added. Now add the log.`),
    ),
    h(
      "ul.hints",
      {},
      hint(
        "The log",
        "The folder ",
        h("code", {}, ".toolstamp/audit"),
        ", or the file from ",
        h("code", {}, "toolstamp audit export"),
        ".",
      ),
      hint(
        "A seal",
        "Made with ",
        h("code", {}, "toolstamp audit seal"),
        ". Only a seal shows that the log was not cut or rewritten.",
      ),
      hint(
        "Your keys",
        "The signers' ",
        h("code", {}, ".pub"),
        " files, from a source that you trust. Keys inside a log stay unconfirmed.",
      ),
    ),
  );
}
