// Reads which modules of a Rust crate name which others.

import fs from "node:fs";
import { join } from "node:path";

const NOT_CODE =
  /\/\/.*|\/\*[\s\S]*?\*\/|\br(#*)"[\s\S]*?"\1|"(?:\\[\s\S]|[^"\\])*"|'(?:\\.|[^'\\])'/g;
const TOKEN = /::|\w+|\S/g;

/** Each module of the crate in this `src` folder, by a path such as `gate::checks`, with its text. */
export function readCrate(folder) {
  const files = fs.readdirSync(folder, { recursive: true }).filter((name) => name.endsWith(".rs"));
  const module = (file) => file.replace(/(^lib|\/mod)?\.rs$/, "").replaceAll("/", "::");
  return Object.fromEntries(
    files.map((file) => [module(file), fs.readFileSync(join(folder, file), "utf8")]),
  );
}

/**
 * Every `{ from, to }` in which one module names an item of another, in a `use` or in place. `to`
 * is the module that defines the item, however many others pass it on.
 */
export function imports(crate) {
  const named = new Map(Object.keys(crate).map((module) => [module, pathsIn(module, crate)]));
  const definer = (path, seen = []) => {
    const length = path.findLastIndex((_, at) => path.slice(0, at + 1).join("::") in crate) + 1;
    const module = path.slice(0, length).join("::");
    const passed = named.get(module)?.find(({ name }) => name && name === path[length]);
    if (!passed || seen.includes(passed)) return module;
    return definer([...passed.path, ...path.slice(length + 1)], [...seen, passed]);
  };
  return [...named.values()].flat().map(({ from, path }) => ({ from, to: definer(path) }));
}

/** The paths into the crate that a module holds, each with the name that a `use` gives it. */
function pathsIn(from, crate) {
  const tokens = crate[from].replace(NOT_CODE, " ").match(TOKEN) ?? [];
  const [found, own] = [[], from.split("::").filter(Boolean)];
  // For each open brace, the name of the inline module that it starts, if it starts one.
  const braces = [];
  let at = 0;

  function tree(path, isUse) {
    for (; /^(\w+|\*)$/.test(tokens[at]); at++) {
      const step = tokens[at++];
      if (step === "crate") path = [];
      else if (step === "super") path = path.slice(0, -1);
      else if (step !== "self") path = [...path, step];
      if (tokens[at] === "::" && tokens[at + 1] !== "<") continue;
      const name = tokens[at] === "as" ? tokens[at + 1] : path.at(-1);
      if (tokens[at] === "as") at += 2;
      return found.push({ from, path, name: isUse ? name : undefined });
    }
    while (/^[{,]$/.test(tokens[at]) && tokens[++at] !== "}") tree(path, isUse);
    at++;
  }

  while (at < tokens.length) {
    const [before, token, after] = [tokens[at - 1], tokens[at], tokens[at + 1]];
    const here = [...own, ...braces.filter(Boolean)];
    const isOurs = /^(crate|self|super)$/.test(token) || [...here, token].join("::") in crate;
    // `pub(in crate::a)` says who may see an item, and imports nothing.
    if (isOurs && after === "::" && before !== "::" && tokens[at - 3] + before !== "pubin") {
      tree(here, before === "use");
      continue;
    }
    if (token === "{") braces.push(tokens[at - 2] === "mod" ? before : undefined);
    if (token === "}") braces.pop();
    at++;
  }
  return found;
}
