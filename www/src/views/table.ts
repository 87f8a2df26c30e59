// The table of calls. Only the rows in sight exist, so its size does not matter.

import { ask } from "../client.js";
import { fill, h } from "../dom.js";
import { badge, time } from "../format.js";
import type { Row } from "../worker/query.js";

/** As in the style sheet. */
const ROW_HEIGHT = 40;
const ROWS_DRAWN = 40;
const ROWS_ABOVE = 12;
const PAGE = 10;
const COLUMNS = ["Time (UTC)", "Agent", "Tool", "Decision", "Outcome", "Targets"];

export class CallTable {
  readonly element: HTMLElement;
  readonly #grid: HTMLElement;
  readonly #body = h("div.rows", { role: "rowgroup" });
  readonly #none = h(
    "p.muted.none",
    { hidden: true },
    "No call matches. Change the search, or remove a filter.",
  );
  readonly #open: (index: number) => void;
  #count = 0;
  #active = 0;
  #drawings = 0;

  constructor(open: (index: number) => void) {
    this.#open = open;
    const headings = COLUMNS.map((name) => h("span", { role: "columnheader" }, name));
    const head = h("div.row.head", { role: "row", "aria-rowindex": 1 }, headings);
    const attributes = { role: "grid", tabindex: 0, "aria-label": "Calls, newest first" };
    this.#grid = h(
      "div.grid",
      { ...attributes, scroll: () => void this.#draw() },
      head,
      this.#body,
    );
    this.#grid.addEventListener("keydown", (event) => void this.#onKey(event));
    this.element = h("div", {}, this.#grid, this.#none);
  }

  reset(count: number): void {
    [this.#count, this.#active] = [count, 0];
    this.#none.hidden = count > 0;
    this.#body.style.height = `${count * ROW_HEIGHT}px`;
    this.#grid.setAttribute("aria-rowcount", String(count + 1));
    this.#grid.scrollTop = 0;
    void this.#draw();
  }

  async #draw(): Promise<void> {
    const drawing = ++this.#drawings;
    const first = Math.max(0, Math.floor(this.#grid.scrollTop / ROW_HEIGHT) - ROWS_ABOVE);
    const rows = await ask("rows", first, ROWS_DRAWN);
    if (drawing !== this.#drawings) return;
    fill(
      this.#body,
      rows.map((row, at) => this.#row(row, first + at)),
    );
    const active = this.#body.querySelector(".active");
    if (active) this.#grid.setAttribute("aria-activedescendant", active.id);
    else this.#grid.removeAttribute("aria-activedescendant");
  }

  #row(row: Row, position: number): HTMLElement {
    const doubt = row.replay !== "agrees" && h("span.badge.deny", {}, `replay: ${row.replay}`);
    const cells = [
      time(row.time),
      row.agent,
      row.tool,
      badge(row),
      row.status?.replace("_", " "),
      [doubt, row.targets.join(", ")],
    ];
    const click = () => {
      this.#active = position;
      this.#open(row.index);
      void this.#draw();
    };
    const element = h(
      position === this.#active ? "div.row.active" : "div.row",
      { role: "row", id: `call-${position}`, "aria-rowindex": position + 2, click },
      cells.map((cell) => h("span", { role: "gridcell" }, cell)),
    );
    element.style.top = `${position * ROW_HEIGHT}px`;
    return element;
  }

  async #onKey(event: KeyboardEvent): Promise<void> {
    const all = this.#count;
    const moves: Record<string, number> = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: PAGE,
      PageUp: -PAGE,
      End: all,
      Home: -all,
    };
    const move = moves[event.key];
    if (move === undefined && event.key !== "Enter") return;
    event.preventDefault();
    if (move === undefined) {
      for (const row of await ask("rows", this.#active, 1)) this.#open(row.index);
      return;
    }
    this.#active = Math.max(0, Math.min(all - 1, this.#active + move));
    const top = this.#active * ROW_HEIGHT;
    const least = top + 2 * ROW_HEIGHT - this.#grid.clientHeight;
    this.#grid.scrollTop = Math.min(top, Math.max(least, this.#grid.scrollTop));
    await this.#draw();
  }
}
