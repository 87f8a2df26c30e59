// The sheet that slides over the page. There is one at a time, and it goes when the results do.

import { button, type Child, h } from "../dom.js";
import type { Session } from "../session.js";

export function showSheet(
  session: Session,
  title: Child,
  subtitle: Child,
  ...content: Child[]
): void {
  document.querySelector("dialog")?.remove();
  const heading = h("div", {}, h("h2", { id: "sheet-title" }, title), h("p.muted", {}, subtitle));
  const close = button("Close", () => dialog.close());
  const dialog: HTMLDialogElement = h(
    "dialog",
    { "aria-labelledby": "sheet-title", close: () => dialog.remove() },
    h("div.sheet", {}, h("div.toolbar", {}, heading, close), content),
  );
  // The content fills the dialog, so only a click on the backdrop has the dialog as its target.
  dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
  session.addEventListener("change", () => dialog.close(), { once: true });
  document.body.append(dialog);
  dialog.showModal();
}
