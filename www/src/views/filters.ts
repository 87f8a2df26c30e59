// The controls of a filter. What was typed or chosen stays, whatever logs come and go.

import { button, type Child, fill, h, refill, select } from "../dom.js";
import { FIELDS, type FieldName, fieldsWith } from "../worker/fields.js";
import type { Choices, Filter } from "../worker/query.js";

export class Filters {
  readonly element: HTMLElement;
  readonly search = h("input", {
    type: "search",
    placeholder: "Search the calls",
    "aria-label": "Search the calls",
    input: () => this.narrow({ search: this.search.value }),
  });
  value: Filter = {};
  readonly #onChange: () => void;
  readonly #lists = h("div.contents");
  readonly #chips = h("div.chips");
  readonly #times = { from: this.#time("from"), before: this.#time("before") };
  readonly #texts = fieldsWith("text").map((name) => ({ name, input: this.#text(name) }));

  constructor(onChange: () => void) {
    this.#onChange = onChange;
    const controls = h(
      "div.filters",
      {},
      labelled("From (UTC)", this.#times.from, "wide"),
      labelled("Before (UTC)", this.#times.before, "wide"),
      this.#texts.map(({ name, input }) => labelled(FIELDS[name].label, input)),
      this.#lists,
    );
    this.element = h("div", {}, controls, this.#chips);
  }

  narrow(change: Filter): void {
    this.value = { ...this.value, ...change };
    this.#onChange();
  }

  /** For a change that comes from elsewhere than the controls, which must then show it. */
  set(value: Filter): void {
    this.search.value = value.search ?? "";
    for (const { name, input } of this.#texts) input.value = value[name] ?? "";
    for (const end of ["from", "before"] as const)
      this.#times[end].valueAsNumber = value[end] ?? Number.NaN;
    this.value = {};
    this.narrow(value);
  }

  /** Offers a list for each field that some call has, and the way back from each filter. */
  offer(choices: Choices, hasSeveralLogs: boolean): void {
    const isOffered = (name: FieldName) => choices.has(name) && (name !== "log" || hasSeveralLogs);
    const lists = fieldsWith("list").filter((name) => isOffered(name) || this.value[name]);
    refill(
      this.#lists,
      lists.map((name) => this.#list(name, choices.get(name) ?? [])),
    );
    const isNarrowed = Object.values(this.value).some(
      (value) => value !== undefined && value !== "",
    );
    const clear = button("Clear all filters", () => this.#leave({}), "link");
    fill(
      this.#chips,
      fieldsWith("chart").map((name) => this.#chip(name)),
      isNarrowed && clear,
    );
  }

  #leave(value: Filter): void {
    this.set(value);
    this.search.focus({ preventScroll: true });
  }

  #list(name: FieldName, values: string[]): HTMLElement {
    const chosen = this.value[name] ?? "";
    const all = [...new Set(["", ...values, chosen])].map((one): [string, string] => [
      one,
      one || "Any",
    ]);
    const attributes = { id: `filter-${name}`, "aria-label": FIELDS[name].label };
    return labelled(
      FIELDS[name].label,
      select(attributes, all, chosen, (one) => this.narrow({ [name]: one })),
    );
  }

  #chip(name: FieldName): Child {
    const label = [
      h("span.unseen", {}, "Remove the filter "),
      `${FIELDS[name].label}: ${this.value[name]}`,
    ];
    return (
      this.value[name] && button(label, () => this.#leave({ ...this.value, [name]: "" }), "chip")
    );
  }

  #text(name: FieldName): HTMLInputElement {
    const input = h("input", {
      placeholder: "Any part of it",
      input: () => this.narrow({ [name]: input.value }),
    });
    return input;
  }

  /** The number of such a field counts its time as UTC. */
  #time(end: "from" | "before"): HTMLInputElement {
    const take = () => this.narrow({ [end]: input.value ? input.valueAsNumber : undefined });
    const input: HTMLInputElement = h("input", { type: "datetime-local", step: 1, input: take });
    return input;
  }
}

function labelled(text: string, control: HTMLElement, kind = "narrow"): HTMLElement {
  return h(`label.${kind}`, {}, h("span", {}, text), control);
}
