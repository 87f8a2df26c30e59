// One conversation from its first call to its last: labels, questions, answers, hosts and starts.

import type { LoggedCall } from "toolstamp";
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

function told({ row, call }: { row: Row; call: LoggedCall }): HTMLElement {
  const brought = row.decision === "allow" ? (call.brings ?? []) : [];
  const fresh = brought.filter((label) => !call.labels?.includes(label));
  const event = (...text: Child[]) => h("p", {}, text);
  const [reached, keptFrom, why] = [hosts(call, true), hosts(call, false), ruling(row, call)];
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
    call.server_started && event("Its server was started."),
    why && event(why),
    fresh.length > 0 &&
      event(
        "Brought in ",
        fresh.map((label) => [h("span.badge.approval_required", {}, label), " "]),
      ),
    reached && event("Reached ", reached),
    keptFrom && event("Was kept from ", keptFrom),
    call.outcome &&
      call.outcome.status !== "ok" &&
      event(`Ended: ${call.outcome.status.replace("_", " ")}`),
  );
}

/** The rules that stopped the call or put it to a person, and the answer. */
function ruling(row: Row, { rules, labels, reason }: LoggedCall): string | undefined {
  const under = `${rules.join(", ")}${labels ? ` (labels held: ${labels.join(", ")})` : ""}`;
  if (reason === "RULE_DENIED") return `Denied by ${under}`;
  const answer = row.decision === "approval_required" ? "nobody had answered" : row.answer;
  return answer ? `Asked under ${under}: ${answer}` : undefined;
}

export function hosts({ outcome }: LoggedCall, wereAllowed: boolean): string {
  const own = outcome?.hosts?.filter(({ allowed }) => allowed === wereAllowed) ?? [];
  const listed = own.map(({ host, port }) => (port ? `${host}:${port}` : host)).join(", ");
  return listed && outcome?.more_hosts ? `${listed}, and perhaps more` : listed;
}
