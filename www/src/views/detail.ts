// One call: the checks in order, the rule, the manifest, and what was tampered with.

import type { Change, Explanation, LoggedCall, Outcome, Report, Step } from "toolstamp";
import { ask } from "../client.js";
import { button, type Child, code, h, sentence } from "../dom.js";
import { badge, facts, time, VERDICTS } from "../format.js";
import type { Session } from "../session.js";

export async function showDetail(session: Session, index: number): Promise<void> {
  const explanation = await ask("explain", index);
  if (!explanation || !session.report) return;
  const { call } = explanation;
  const title = h(
    "div",
    {},
    h("h2", { id: "detail-title" }, call.tool),
    h("p.muted", {}, `${VERDICTS[call.decision]} for `, call.agent, ` at ${time(call.time)} UTC`),
  );
  const content = h(
    "div.sheet",
    {},
    h(
      "div.toolbar",
      {},
      title,
      button("Close", () => dialog.close()),
    ),
    sections(explanation, session.report),
  );
  const dialog: HTMLDialogElement = h(
    "dialog",
    { "aria-labelledby": "detail-title", close: () => dialog.remove() },
    content,
  );
  // The content fills the dialog, so only a click on the backdrop has the dialog as its target.
  dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
  document.body.append(dialog);
  dialog.showModal();
}

function sections(
  { call, steps, recomputed, rules, manifest, tampering }: Explanation,
  report: Report,
): Child {
  const section = (title: string, ...content: Child[]) =>
    h("section", {}, h("h3", {}, title), content);
  const json = (value: unknown, label: string) => code(JSON.stringify(value, null, 2), label);
  const agrees = call.replay === "agrees";
  const dissent = recomputed
    ? ["Replay disagrees with the record. The stored documents give ", badge(recomputed)]
    : "This call cannot be replayed: a stored document or a recorded fact is missing.";
  return [
    h(
      "p.why",
      {},
      badge(call),
      agrees && recomputed?.reason === call.reason && sentence(recomputed.detail),
    ),
    !agrees && h("p.problem", {}, dissent),
    tampering && section("Changes since the last valid manifest", changes(tampering)),
    section(
      "Checks, in order",
      h(
        "ol.steps",
        {},
        steps.map((one) => step(one, call)),
      ),
    ),
    rules.length > 0 &&
      section(
        rules.length > 1 ? "Rules" : "Rule",
        rules.map((rule) => json(rule, "Rule")),
      ),
    section("Record", record(call, report)),
    manifest !== null && section("Manifest", json(manifest, "Manifest")),
  ];
}

function step({ check, result, replayable }: Step, call: LoggedCall): HTMLElement {
  const decided = { allow: "good", approval_required: "caution", deny: "bad" }[call.decision];
  const tone = { passed: "good", decided, not_reached: "skipped" }[result];
  const note = { passed: "passed", decided: "decided the call", not_reached: "not reached" }[
    result
  ];
  const basis = result !== "not_reached" && !replayable && ", as recorded";
  return h(
    `li.${tone}.${result}`,
    {},
    h("span.sign", { "aria-hidden": "true" }),
    h("span", {}, check),
    h("span.muted", {}, note, basis),
  );
}

function changes(list: Change[]): Child {
  if (list.length === 0)
    return h("p.muted", {}, "Only the signature, or the trust in its key, differs.");
  const each = list.map((change) =>
    h(
      "li",
      {},
      h(
        "p",
        {},
        h("code", {}, change.pointer),
        change.widens && h("span.badge.approval_required", {}, `Widens: ${change.widens}`),
      ),
      change.old !== null && h("del", {}, change.old),
      change.new !== null && h("ins", {}, change.new),
    ),
  );
  return h("ul.changes", {}, each);
}

function record(call: LoggedCall, report: Report): HTMLElement {
  const sealedLines = report.chains.find(({ name }) => name === call.chain)?.sealed ?? 0;
  const digest = (text?: string | null) => text && h("code", {}, text);
  const key = (id?: string | null) => {
    const isConfirmed = report.keys.some((known) => known.id === id && known.confirmed);
    return id && [digest(id), isConfirmed ? " (confirmed)" : " (unconfirmed)"];
  };
  const targets = call.targets.map(({ type, access, value }) =>
    h("p", {}, `${access ?? type} `, h("code", {}, value ?? "unreadable")),
  );
  return facts([
    [
      "Place",
      `${call.chain}, line ${call.line} (${call.line <= sealedLines ? "sealed" : "unsealed"})`,
    ],
    ["Targets", targets],
    [
      "Outcome",
      call.outcome ? ended(call.outcome) : call.decision === "allow" && "None was recorded",
    ],
    ["Confinement", call.outcome && (call.outcome.confinement.join(", ") || "None")],
    ["Approved by", key(call.approval?.approver)],
    ["Provenance", call.provenance],
    ["Signer", key(call.signer)],
    ["Arguments", digest(call.arguments)],
    ["Output", digest(call.outcome?.output)],
    ["Manifest", digest(call.manifest)],
    ["Scope", digest(call.scope)],
    ["Policy", digest(call.policy)],
  ]);
}

function ended({ status, duration_ms, exit_code }: Outcome): string {
  const exit = exit_code === null ? "" : `, exit status ${exit_code}`;
  return `${status.replace("_", " ")} after ${duration_ms} ms${exit}`;
}
