// The tab that verifies any signed document.

import { ask } from "../client.js";
import { type Child, code, fill, h, picker, problem, sentence } from "../dom.js";
import { count, facts, time } from "../format.js";
import type { Session } from "../session.js";
import { keyPicker } from "./verdict.js";

/** One byte past the reader's limit, which is enough to be refused. */
const MAX_BYTES = (8 << 20) + 1;
/** A page with megabytes of text in one block stops responding. */
const SHOWN = 100_000;

export function documentView(session: Session): {
  element: HTMLElement;
  open(file: File): Promise<void>;
} {
  const text = h("textarea", {
    id: "document",
    spellcheck: "false",
    placeholder: "Paste a manifest, a scope, a seal or any signed JSON",
  });
  const [result, held] = [h("div.stack", { "aria-live": "polite" }), h("p.muted")];
  /** A file is verified as its bytes, which a text box could alter. */
  let bytes: Uint8Array | undefined;

  async function verify(): Promise<void> {
    const document = bytes ?? text.value;
    fill(held, `Checked against ${count(session.keys.size, "key")} that you added or confirmed.`);
    fill(result, await outcome(document, [...session.keys]).catch(problem));
  }

  async function open(file: File): Promise<void> {
    bytes = new Uint8Array(await file.slice(0, MAX_BYTES).arrayBuffer());
    text.value = new TextDecoder().decode(bytes.subarray(0, SHOWN));
    await verify();
  }

  text.addEventListener("input", () => {
    bytes = undefined;
    void verify();
  });
  session.onChange(() => void verify());
  const choose = picker("Open a document", {}, ([file]) => void (file && open(file)));
  const input = h(
    "section.card.stack",
    {},
    h("h2", {}, h("label", { for: "document" }, "Signed document")),
    text,
    h("div.actions", {}, held, choose, keyPicker(session)),
  );
  return {
    element: h("div.halves", {}, input, h("section.card.stack", {}, h("h2", {}, "Result"), result)),
    open,
  };
}

async function outcome(document: string | Uint8Array, keys: string[]): Promise<Child> {
  if (document === "")
    return h(
      "p.muted",
      {},
      "Give a document to see who signed it, and the exact bytes that the signature covers.",
    );
  if (keys.length === 0)
    return h("p.muted", {}, "Add a public key that you trust. With none, nothing can be verified.");
  const { verification, signedBytes } = await ask("verify", document, keys);
  const isValid = verification.code === "PROVENANCE_VALID";
  const claimed = isValid ? "" : ", as claimed";
  const cut =
    signedBytes &&
    signedBytes.length > SHOWN &&
    h("p.muted", {}, "Only the start is shown; toolstamp canon prints all of it.");
  return [
    h(
      "p.why",
      {},
      h(`span.badge.${isValid ? "allow" : "deny"}`, {}, verification.code),
      sentence(verification.detail),
    ),
    facts([
      [`Signer${claimed}`, verification.signer && h("code", {}, verification.signer)],
      [`Signed${claimed}`, verification.signed_at && `${time(verification.signed_at)} UTC`],
    ]),
    signedBytes && [
      h("h3", {}, "Canonical bytes (RFC 8785, without the signature)"),
      code(signedBytes.slice(0, SHOWN), "Canonical bytes"),
      cut,
    ],
  ];
}
