// How a document of a call differs from another version, or why that cannot be shown.

import type { Change, Revision } from "toolstamp";
import { type Child, h, paged } from "../dom.js";
import { time } from "../format.js";

export function revision(
  { document, valid, compared_with: when, changes }: Revision,
  decided: string,
): Child {
  const say = (text: string) => h("p.muted", {}, text);
  const body = () => {
    if (when === null)
      return say(`No call in this log used a valid ${document} to compare it with.`);
    if (changes === null) return say("It is not JSON, so it cannot be compared.");
    const basis = say(`Compared with the one in use at ${time(when)} UTC.`);
    if (changes.length > 0) return [basis, h("ul.changes", {}, paged(changes, change))];
    return [basis, say("Only the signature, or the trust in its key, differs.")];
  };
  if (valid) {
    const title = h("summary", {}, `This ${document} replaced an earlier one`);
    return h("details.revision", { open: document === "manifest" }, title, body());
  }
  const isLater = when !== null && Date.parse(when) > Date.parse(decided);
  const since = isLater
    ? `Differences from the next valid ${document}`
    : `Changes since the last valid ${document}`;
  return h("section", {}, h("h3", {}, when ? since : `The ${document} does not verify`), body());
}

function change({ pointer, widens, old, new: now }: Change): HTMLElement {
  const warning = widens && h("span.badge.approval_required", {}, `Widens: ${widens}`);
  return h(
    "li",
    {},
    h("p", {}, h("code", {}, pointer), warning),
    old !== null && h("del", {}, old),
    now !== null && h("ins", {}, now),
  );
}
