// The tab that tries another policy on the calls of the logs that are shown.

import { ask } from "../client.js";
import { button, type Child, download, fill, h, problem } from "../dom.js";
import { count } from "../format.js";
import { ofType, type PolicyInput, pems } from "../inputs.js";
import type { Session } from "../session.js";
import type { Results } from "../worker/logs.js";
import type { Counted, Fault } from "../worker/trial.js";
import { forLogs, TRIAL_COLUMNS } from "./columns.js";
import { showDetail } from "./detail.js";
import { Editor } from "./editor.js";
import { filePicker, type Give } from "./inputs.js";
import { keysOf } from "./keys.js";
import { CallTable } from "./table.js";

const INVITATION =
  "Edit the log's latest policy, or drop in another, to see which past calls it would decide differently.";
const STALE = "Out of date: the policy has been edited since this was worked out. Try it again.";

export function policyView(session: Session, give: Give): HTMLElement {
  const editor = new Editor("policy", refresh);
  const [warnings, summary, changes] = [h("div.stack"), h("div.stack"), h("section.card.calls")];
  /** The text as it came from the policy file, or else from the log. */
  let base = "";
  let file: PolicyInput | undefined;
  /** Edits that another text has pushed aside. */
  let setAside: string | undefined;
  /** What the result on screen was worked out from. */
  let tried: { text: string; readings: string } | undefined;

  function load(text: string): void {
    if (editor.text !== base) setAside = editor.text;
    editor.text = text;
    base = editor.text;
  }

  function restore(): void {
    [editor.text, setAside] = [
      setAside ?? editor.text,
      editor.text === base ? undefined : editor.text,
    ];
    refresh();
  }

  /** An unedited file is taken as its bytes, which a text box could alter. */
  function draft(): string | Uint8Array {
    return file && editor.text === base ? file.bytes : editor.text;
  }

  function refresh(): void {
    const { results } = session;
    const logs = results?.logs.filter(({ report }) => report) ?? [];
    if (tried && results && tried.readings !== results.readings) tried = undefined;
    const isStale = tried !== undefined && tried.text !== editor.text;
    const idle = logs.length > 0 ? INVITATION : "Open a log. A policy is tried on its calls.";
    fill(
      warnings,
      results
        ? [!tried && h("p.muted", {}, idle), broken(results)]
        : h("progress", { "aria-label": "Reading the log" }),
      isStale && h("p.warning", {}, STALE),
    );
    for (const part of [summary, changes]) part.classList.toggle("stale", isStale);
    summary.hidden = !tried || !results;
    changes.hidden = summary.hidden || !changes.hasChildNodes();
    [attempt.disabled, reset.hidden, back.hidden] = [
      logs.length === 0,
      editor.text === base,
      !setAside,
    ];
  }

  async function run(): Promise<void> {
    const { results } = session;
    if (!results?.logs.some(({ report }) => report)) return;
    const own = { text: editor.text, readings: results.readings };
    tried = own;
    fill(summary, h("progress", { "aria-label": "Deciding every call again" }));
    fill(changes);
    refresh();
    const known = keysOf(results).filter(({ roles }) => roles.includes("signer"));
    const signers = [...pems(session.inputs, "signer"), ...known.map(({ pem }) => pem)];
    const trial = await ask("tryPolicy", draft(), signers).catch(problem);
    if (tried !== own) return;
    if (trial instanceof HTMLElement) fill(summary, trial);
    else if ("problem" in trial) fill(summary, fault(trial, editor));
    else {
      fill(summary, counted(trial));
      fill(changes, listed(session, trial, results.logs.length));
    }
    refresh();
  }

  async function follow(): Promise<void> {
    const [{ results }, [given]] = [session, ofType(session.inputs, "policy")];
    if (!results) return;
    if (given && given.id !== file?.id) {
      file = given;
      load(new TextDecoder().decode(given.bytes));
      await run();
    } else if (!given) {
      const latest = await ask("latestPolicy");
      if (results !== session.results) return;
      file = undefined;
      if (editor.text === base) load(latest ? `${JSON.stringify(latest, null, 2)}\n` : "");
    }
  }

  const attempt = button("Try this policy", run, "primary");
  const save = button("Save it", () => download("policy.json", new Blob([draft() as BlobPart])));
  const reset = button("Discard my edits", () => [load(base), refresh()], "link");
  const back = button("Bring back my edits", restore, "link");
  session.onChange(() => {
    refresh();
    void follow().then(refresh);
  });
  const left = h(
    "section.card.stack",
    {},
    h("div.toolbar", {}, h("h2", {}, h("label", { for: "policy" }, "Policy to try")), back, reset),
    editor.element,
    h("div.actions", {}, attempt, filePicker("Open a policy", give, "policy"), save),
  );
  const right = h(
    "section.card.stack",
    { "aria-live": "polite" },
    h("h2", {}, "What would change"),
    warnings,
    summary,
  );
  return h("div.stack", {}, h("div.halves", {}, left, right), changes);
}

function broken({ logs }: Results): Child {
  return logs.map(({ name, report }) => {
    if (report && report.problem_count === 0) return undefined;
    const state = report
      ? "is not intact, so its calls may not be those that were made"
      : "was not checked, and is left out";
    return h("p.warning", {}, "The log ", name, ` ${state}. The first tab says why.`);
  });
}

function fault({ line, pointer, problem: words }: Fault, editor: Editor): Child {
  editor.mark(line);
  const place = [line && `line ${line}`, pointer].filter(Boolean).join(", ");
  const goTo = line !== undefined && button(`Go to line ${line}`, () => editor.goTo(line), "link");
  return h("div", {}, problem(pointer ? `${place}: ${words}` : words), goTo);
}

function counted({ calls, changed, unknown, unsigned }: Counted): Child {
  const refusal =
    "As it stands, a gate would deny every call. Save it and sign it again with toolstamp sign; this result holds from then on.";
  return [
    unsigned && h("p.warning", {}, `This policy is ${unsigned.code}. `, refusal),
    h(
      "p",
      {},
      h("strong", {}, `${count(changed)} of ${count(calls, "call")} would change.`),
      unknown > 0 && ` ${count(unknown)} cannot be told, because the log holds no arguments.`,
    ),
  ];
}

function listed(session: Session, { changed, unknown }: Counted, logs: number): Child {
  if (changed + unknown === 0) return undefined;
  const label = "Calls that would change, or might";
  const table = new CallTable({
    id: "change",
    label,
    columns: forLogs(TRIAL_COLUMNS, logs),
    rows: (start, length) => ask("trialRows", start, length),
    open: (row) => void showDetail(session, row),
  });
  table.reset(changed + unknown);
  return [h("div.toolbar", {}, h("h2", {}, label)), table.element];
}
