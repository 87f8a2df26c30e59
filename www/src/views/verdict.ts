// The result of the audit, what is wrong if anything is, and the keys that it rests on.

import type { KeyReport, KeyRole, Problem, Report } from "toolstamp";
import { button, type Child, h, picker, sentence } from "../dom.js";
import { count, time } from "../format.js";
import type { Session } from "../session.js";

type Tone = "good" | "caution" | "bad";
type Finding = [tone: Tone, title: string, text: string];

const ROLES: Record<KeyRole, string> = {
  signer: "tool documents",
  seal: "the seal",
  approver: "approvals",
};

export function verdict(session: Session, report: Report): Child {
  const [tone, title, text] = headline(report);
  const findings = [chains(report), seal(report), replay(report)].map(([tone, title, text]) =>
    h(
      `li.${tone}`,
      {},
      h("h3", {}, h("span.sign", { "aria-hidden": "true" }), title),
      h("p", {}, text),
    ),
  );
  return [
    h(
      `section.card.verdict.${tone}`,
      { "data-verdict": report.verdict, "aria-label": "Verdict" },
      h(
        "div.headline",
        { role: "status" },
        h("span.sign", { "aria-hidden": "true" }),
        h("div", {}, h("h2", {}, title), h("p", {}, text)),
      ),
      h("ul.findings", {}, findings),
      report.problem_count > 0 && problems(report),
    ),
    keys(session, report),
  ];
}

function headline(report: Report): Finding {
  const calls = count(report.calls, "call");
  if (report.verdict === "failed") {
    return [
      "bad",
      "This log does not hold up",
      `${count(report.problem_count, "problem")} in ${calls}.`,
    ];
  }
  if (report.records === 0) {
    return [
      "caution",
      "This log holds no record",
      "It is new, or it was emptied. A seal would tell.",
    ];
  }
  if (report.verdict === "unconfirmed") {
    const text = `${calls} agree with keys that you have not confirmed. Anyone can make a key, so confirm them below.`;
    return ["caution", "Consistent, but the keys are unconfirmed", text];
  }
  if (report.sealed < report.records) {
    const title = report.sealed > 0 ? "Intact, and sealed in part" : "Intact, but not sealed";
    return ["caution", title, `All ${calls} were decided as their documents say.`];
  }
  return ["good", "Intact and sealed", `All ${calls} were decided as their documents say.`];
}

function chains(report: Report): Finding {
  const size = `${count(report.records, "record")} in ${count(report.chains.length, "chain")}`;
  const [first] = report.problems;
  if (!report.intact)
    return ["bad", "Not intact", `${size}. First fault: ${place(first) || "see below"}.`];
  const torn = report.chains.filter((chain) => chain.torn).map(({ name }) => name);
  const crash = torn.length > 0 ? ` A crash left the last line of ${torn.join(", ")} torn.` : "";
  return ["good", "Chains intact", `${size}, each linked to the one before.${crash}`];
}

function seal({ seals, sealed, records, problems }: Report): Finding {
  if (problems.some(({ code }) => code.startsWith("SEAL_"))) {
    return ["bad", "The seal does not match", "The log or the seal changed after sealing."];
  }
  const valid = seals.filter(({ code }) => code === "PROVENANCE_VALID");
  const latest = valid
    .map(({ signed_at }) => signed_at ?? "")
    .sort()
    .at(-1);
  if (latest === undefined) {
    return seals.length > 0
      ? ["caution", "Seal not checked", `Add the public key of its signer, ${seals[0]?.signer}.`]
      : ["caution", "Not sealed", "Whoever can write the log could have cut or rewritten it."];
  }
  if (sealed === 0)
    return ["bad", "The seal vouches for nothing", "The links that lead up to it are broken."];
  const isConfirmed = valid.every(({ confirmed }) => confirmed);
  const rest = sealed < records ? `; ${count(records - sealed)} are unsealed` : "";
  const by = isConfirmed ? "" : " The seal's key is unconfirmed.";
  const text = `It covers ${count(sealed, "record")}${rest}.${by}`;
  return [isConfirmed && !rest ? "good" : "caution", `Sealed at ${time(latest)} UTC`, text];
}

function replay({ replay }: Report): Finding {
  const { agrees = 0, disagrees = 0, impossible = 0 } = replay ?? {};
  if (disagrees + impossible === 0) {
    return [
      "good",
      "Replay agrees",
      `${count(agrees, "decision")} computed again from the stored documents.`,
    ];
  }
  const text = `${count(disagrees)} differ, ${count(impossible)} lack a document, ${count(agrees)} agree.`;
  return ["bad", disagrees > 0 ? "Replay disagrees" : "Replay is incomplete", text];
}

function place(problem: Problem | undefined): string {
  return [problem?.chain, problem?.line && `line ${problem.line}`].filter(Boolean).join(", ");
}

function problems(report: Report): HTMLElement {
  const each = report.problems.map((problem) =>
    h(
      "li",
      {},
      h("span.badge.deny", {}, problem.code),
      h("strong", {}, place(problem)),
      h("span", {}, sentence(problem.detail)),
    ),
  );
  const unlisted = report.problem_count - each.length;
  const more = unlisted > 0 && h("li", {}, `And ${count(unlisted)} more.`);
  return h("ul.problems", { tabindex: 0, "aria-label": "Problems" }, each, more);
}

function keys(session: Session, report: Report): HTMLElement {
  const open = report.keys.filter(({ confirmed }) => !confirmed).length;
  const summary = `${count(report.keys.length, "key")}, ${open === 0 ? "all confirmed" : `${open} unconfirmed`}`;
  const advice =
    "Compare each id with one that you got from the key's owner, or add their public key file.";
  return h(
    "details.card.keys",
    { open: report.verdict === "unconfirmed" },
    h(
      "summary",
      {},
      report.keys.length > 0 ? `This result rests on ${summary}` : "This result rests on no key",
    ),
    h(
      "ul",
      {},
      report.keys.map((key) => keyRow(session, key)),
    ),
    h("div.actions", {}, h("p.muted", {}, advice), keyPicker(session), approverPicker(session)),
  );
}

export function keyPicker(session: Session): Child {
  const take = (files: File[]) =>
    void session.add(files.map((file) => ({ file, inFolder: false })));
  return picker("Add public keys", { multiple: true, accept: ".pub,.pem" }, take);
}

function approverPicker(session: Session): Child {
  const take = (files: File[]) => void session.addApprovers(files);
  return picker("Add approvers' keys", { multiple: true, accept: ".pub,.pem" }, take);
}

function keyRow(session: Session, key: KeyReport): HTMLElement {
  const signed = `Signed ${key.roles.map((role) => ROLES[role]).join(" and ")}`;
  const state = key.confirmed
    ? h("span.badge.allow", {}, "Confirmed")
    : [
        h("span.badge.approval_required", {}, "Unconfirmed"),
        button("Confirm", () => void session.confirm(key)),
      ];
  return h(
    "li",
    {},
    h("div", {}, h("code", {}, key.id), h("p.muted", {}, signed)),
    h("div.actions", {}, state),
  );
}
