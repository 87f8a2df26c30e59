// The tab that verifies signed documents: files, each whole and under its name, or pasted text.

import type { Verification } from "toolstamp";
import { ask } from "../client.js";
import { type Child, code, fill, h, paged, problem, sentence } from "../dom.js";
import { count, facts, keyName, sign, type Tone, time } from "../format.js";
import { ofType, owners, pems } from "../inputs.js";
import type { Session } from "../session.js";
import { filePicker, type Give, openers } from "./inputs.js";
import { card, type Finding } from "./verdict.js";

/** A page with megabytes of text in one block stops responding. */
const SHOWN = 100_000;

interface Document {
  path: string;
  bytes: string | Uint8Array;
  isPolicy?: boolean;
}

type Judged = Document & { verification: Verification; tone: Tone };

export function documentsView(session: Session, give: Give): HTMLElement {
  const text = h("textarea.paste", {
    id: "document",
    spellcheck: "false",
    placeholder: "A manifest, a scope, a seal or any signed JSON",
  });
  const [result, held] = [h("div.stack", { "aria-live": "polite" }), h("p.muted")];
  /** What had been given when the reader last typed. Once more comes, the files are judged. */
  let typedAfter: unknown;
  let turn = 0;

  function documents(): Document[] {
    const isAdded = session.latest.length > 0 && session.latest.every(({ type }) => type === "key");
    if (typedAfter && isAdded) typedAfter = session.latest;
    if (typedAfter !== session.latest) typedAfter = undefined;
    if (typedAfter && text.value.trim()) return [{ path: "The pasted text", bytes: text.value }];
    const sets = ofType(session.inputs, "documents").filter(({ id }) => session.shown.has(id));
    return sets.flatMap(({ files }) => files);
  }

  async function verify(): Promise<void> {
    const [own, trust] = [++turn, pems(session.inputs, "signer")];
    fill(held, `Checked against ${count(new Set(trust).size, "key")} that you added or confirmed.`);
    fill(result, h("progress", { "aria-label": "Verifying" }));
    if (session.isSorting) return;
    const shown = await outcome(session, documents(), trust).catch(problem);
    if (own === turn) fill(result, shown);
  }

  text.addEventListener("input", () => {
    typedAfter = session.latest;
    void verify();
  });
  session.onChange(() => void verify());
  const input = h(
    "section.card.stack",
    {},
    h("h2", {}, "Signed documents"),
    h("p.muted", {}, "Drop any number of files here, or a project's whole .toolstamp folder."),
    h("div.actions", {}, openers(give), filePicker("Add public keys", give)),
    h("label", { for: "document" }, "Or paste one document"),
    text,
    held,
  );
  return h("div.halves.uneven", {}, input, result);
}

async function outcome(session: Session, documents: Document[], trust: string[]): Promise<Child> {
  const say = (title: string, text: string) => card(["skipped", title, text], {});
  if (documents.length === 0) {
    const names = session.latest.filter(({ type }) => type !== "key").map(({ name }) => name);
    if (names.length > 0 && ofType(session.latest, "documents").length === 0) {
      return say(
        "No document to verify",
        `Nothing in ${names.slice(0, 3).join(", ")} was taken for one.`,
      );
    }
    return say(
      "No document to verify",
      "Give a document to see who signed it, and the exact bytes that the signature covers.",
    );
  }
  if (trust.length === 0) {
    return say(
      "Waiting for a key",
      "Add a public key that you trust. With none, nothing can be verified.",
    );
  }
  const verifications = await ask(
    "verify",
    documents.map(({ bytes }) => bytes),
    trust,
  );
  const judged = documents.flatMap((document, at): Judged[] => {
    const verification = verifications[at];
    return verification
      ? [{ ...document, verification, tone: toneOf(document, verification) }]
      : [];
  });
  const worstFirst = (["bad", "caution", "good"] as const).flatMap((tone) =>
    judged.filter((one) => one.tone === tone),
  );
  const names = owners(session.inputs);
  const each = paged(worstFirst, (one) => h("li", {}, row(one, names, judged.length === 1)));
  return card(headline(judged), { "aria-label": "Result" }, h("ul", {}, each));
}

/** A gate takes an unsigned policy, unless it is told not to. */
function toneOf({ isPolicy }: Document, { code }: Verification): Tone {
  if (code === "PROVENANCE_VALID") return "good";
  return isPolicy && code === "UNSIGNED" ? "caution" : "bad";
}

function headline(judged: Judged[]): Finding {
  const having = (tone: Tone) =>
    `${count(judged.filter((one) => one.tone === tone).length)} of ${count(judged.length, "document")}`;
  const has = (tone: Tone) => judged.some((one) => one.tone === tone);
  if (has("bad")) return ["bad", `${having("bad")} did not verify`, "Those are listed first."];
  const title = `${having("good")} verified`;
  if (has("caution"))
    return [
      "caution",
      title,
      "A policy is unsigned, which a gate accepts unless it requires a signed one.",
    ];
  return ["good", title, "Signed by keys that you trust, and unchanged since."];
}

function row(
  { path, bytes, verification, tone }: Judged,
  names: Map<string, string>,
  open: boolean,
): HTMLElement {
  const { code: result, detail, signer, signed_at } = verification;
  const claimed = tone === "good" ? "" : ", as claimed";
  const canonical = h("div.stack");
  const toggle = async () => fill(canonical, canonicalBytes(await ask("signedBytes", bytes)));
  return h(
    `details.fold.${tone}`,
    { open, toggle },
    h("summary", {}, sign(), h("strong", {}, path), h("span.badge", {}, result)),
    h(
      "div.stack",
      {},
      h("p", {}, sentence(detail)),
      facts([
        [`Signer${claimed}`, signer && keyName(signer, names)],
        [`Signed${claimed}`, signed_at && `${time(signed_at)} UTC`],
      ]),
      canonical,
    ),
  );
}

function canonicalBytes(text: string | undefined): Child {
  if (!text) return undefined;
  return [
    h("h3", {}, "Canonical bytes (RFC 8785, without the signature)"),
    code(text.slice(0, SHOWN), "Canonical bytes"),
    text.length > SHOWN &&
      h("p.muted", {}, "Only the start is shown; toolstamp canon prints all of it."),
  ];
}
