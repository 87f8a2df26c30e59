// Builds elements. Strings only ever become text nodes, with their invisible characters spelt out.

import { messageOf } from "./worker/words.js";

export type Child = Node | string | false | null | undefined | Child[];

type Attributes = Record<string, string | number | boolean | undefined | ((event: Event) => void)>;

const INVISIBLE = /([\p{Cc}\p{Default_Ignorable_Code_Point}\u2800\ufff9-\ufffb]|[^\S ])/u;

/** `h("p.note", { id }, "text")`. An attribute whose value is a function is an event listener. */
export function h<Tag extends keyof HTMLElementTagNameMap>(
  selector: Tag | `${Tag}.${string}`,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag as Tag);
  if (classes.length > 0) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, String(value));
  }
  return fill(element, ...children);
}

/** Replaces an element's content. */
export function fill<E extends Element>(element: E, ...children: Child[]): E {
  const content = document.createDocumentFragment();
  for (const node of children.flatMap(nodes)) content.append(node);
  element.replaceChildren(content);
  return element;
}

/** Like `fill`, but an element with an id keeps its focus, and stays open or shut. */
export function refill(element: Element, ...children: Child[]): void {
  const focused = element.contains(document.activeElement) && document.activeElement?.id;
  const folds = [...element.querySelectorAll<HTMLDetailsElement>("details[id]")];
  fill(element, ...children);
  for (const { id, open } of folds) document.getElementById(id)?.toggleAttribute("open", open);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

function nodes(child: Child): Node[] {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (typeof child !== "string") return child ? [child] : [];
  return child.split(INVISIBLE).map((piece, index) => {
    if (index % 2 === 0) return document.createTextNode(piece);
    const code = piece.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0");
    return h("span.invisible", { title: "An invisible character" }, `U+${code}`);
  });
}

/** A block of text whose line breaks are its own. */
export function code(text: string, label: string): HTMLElement {
  const lines = text.split("\n").map((line) => [line, document.createTextNode("\n")]);
  return h("pre", { tabindex: 0, role: "group", "aria-label": label }, lines);
}

export function button(
  label: Child,
  click: () => unknown,
  kind = "plain",
  attributes: Attributes = {},
): HTMLButtonElement {
  return h(`button.${kind}`, { type: "button", click, ...attributes }, label);
}

/** A list to choose from. Each choice is a value and its label. */
export function select(
  attributes: Attributes,
  choices: [string, string][],
  chosen: string,
  take: (value: string) => void,
): HTMLSelectElement {
  const options = choices.map(([value, label]) =>
    h("option", { value, selected: value === chosen }, label),
  );
  const list = h("select", { ...attributes, change: () => take(list.value) }, options);
  return list;
}

/** Shows a long list a part at a time, since a page with too many elements stops responding. */
export function paged<Item>(
  items: readonly Item[],
  show: (item: Item) => Child,
  size = 100,
): Child {
  const rest = items.slice(size);
  const showMore = () => more.replaceWith(...nodes(paged(rest, show, size)));
  const more: HTMLElement = h(
    "li.more",
    {},
    button(`Show more (${rest.length} left)`, showMore, "link"),
  );
  return [items.slice(0, size).map(show), rest.length > 0 && more];
}

export function download(name: string, content: Blob): void {
  const href = URL.createObjectURL(content);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** A button that opens the system's file dialog. */
export function picker(
  label: string,
  attributes: Attributes,
  take: (files: File[]) => void,
  kind?: string,
): Child {
  const input = h("input", { type: "file", hidden: true, "aria-label": label, ...attributes });
  input.addEventListener("change", () => {
    take([...(input.files ?? [])]);
    input.value = "";
  });
  return [button(label, () => input.click(), kind), input];
}

export function problem(error: unknown): HTMLElement {
  return h("p.problem", { role: "alert" }, sentence(messageOf(error)));
}

export function sentence(text: string): string {
  return `${text.charAt(0).toUpperCase()}${text.slice(1)}${text.endsWith(".") ? "" : "."}`;
}
