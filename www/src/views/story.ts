// One conversation from its first call to its last: labels, questions, answers, hosts and starts.

import type { LoggedCall, StoryEvent } from "toolstamp";
import { ask } from "../client.js";
import { type Child, h, paged } from "../dom.js";
import { badge, count, time } from "../format.js";
import type { Session } from "../session.js";
import type { Row } from "../worker/fields.js";
import { subject } from "./columns.js";
import { showSheet } from "./sheet.js";

/** Tells the conversation of this call, whatever the filters leave out. */
export async function showStory(session: Session, row: Row): Promise<void> {
  const { results } = session;
  const story = await ask("story", row);
  if (results !== session.results) return;
  const distinct = (of: (row: Row) => string | null) =>
    [...new Set(story.flatMap((step) => of(step.row) ?? []))].join(", ");
  const people = distinct(({ principal }) => principal);
  showSheet(
    session,
    row.conversation === null ? "No named conversation" : ["Conversation ", row.conversation],
    [
      `${count(story.length, "call")} by `,
      distinct(({ agent }) => agent),
      people && [" for ", people],
      [", in ", row.log],
    ],
    h("ol.story", {}, paged(story, told)),
  );
}

function told(step: { row: Row; call: LoggedCall; events: StoryEvent[] }): HTMLElement {
  const { row, call, events } = step;
  const event = (...text: Child[]) => h("p", {}, text);
  return h(
    `li.${row.decision}`,
    {},
    h(
      "p.heading",
      {},
      h("strong", {}, call.tool),
      badge(call),
      h("span.muted", {}, time(call.time)),
    ),
    subject(row) && event(h("code", {}, subject(row))),
    row.problem && event(h("span.badge.deny", {}, row.problem)),
    events.map((one) => event(worded(one, row, call))),
    call.outcome &&
      call.outcome.status !== "ok" &&
      event(`Ended: ${call.outcome.status.replace("_", " ")}`),
  );
}

function worded(one: StoryEvent, { answer }: Row, { rules, labels }: LoggedCall): Child {
  const under = `${rules.join(", ")}${labels ? ` (labels held: ${labels.join(", ")})` : ""}`;
  switch (one.event) {
    case "server_started":
      return "Its server was started.";
    case "denied":
      return `Denied by ${under}`;
    case "answered":
      return `Asked under ${under}: ${answer}`;
    case "unanswered":
      return `Asked under ${under}: nobody had answered`;
    case "brought":
      return [
        "Brought in ",
        one.labels.map((it) => [h("span.badge.approval_required", {}, it), " "]),
      ];
    case "hosts":
      return [one.allowed ? "Reached " : "Was kept from ", one.hosts.join(", ")];
    case "more_hosts":
      return "It asked for more hosts than are listed.";
    case "replayed":
      return `Replay: ${one.result}`;
  }
}

export function hosts({ outcome }: LoggedCall, wereAllowed: boolean): string {
  const own = outcome?.hosts?.filter(({ allowed }) => allowed === wereAllowed) ?? [];
  const listed = own.map(({ host, port }) => (port ? `${host}:${port}` : host)).join(", ");
  return listed && outcome?.more_hosts ? `${listed}, and perhaps more` : listed;
}
