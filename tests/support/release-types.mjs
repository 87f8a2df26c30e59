// Asks the TypeScript compiler whether today's declarations can stand in for the release's.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { Project } from "./project.mjs";
import { release, today } from "./release.mjs";

/** A program makes values of these types, so today's must accept the release's. It reads the rest. */
const WRITTEN = /Options$|^(Handler|JsonSource|LogFile|PublicKey)$/;
/** Sets of codes that never grow. Any other set may. */
const CLOSED = /^(Verdict|Provenance)$/;
const CODES = /^export type (\w+) = ("\w+"(?: \| "\w+")*);/gm;

/** What the compiler prints, which is nothing if all is well. */
export function typeErrors() {
  const place = new Project();
  fs.symlinkSync(join(today.folder, "node_modules"), place.path("node_modules"));
  fs.cpSync(join(release.folder, "pkg/dist"), place.path("pkg/dist"), { recursive: true });
  place.write("package.json", { type: "module" });
  const checks = [];
  const fits = (value, type) => checks.push(`(value: ${value}): ${type} => value;`);

  const types = "pkg/dist/generated/types";
  const current = `import("${join(today.folder, types)}.js")`;
  const widen = (text, name, codes) => {
    fits(codes, `${current}.${name}`);
    return CLOSED.test(name) ? text : `export type ${name} = ${current}.${name};`;
  };
  place.write(`${types}.d.ts`, place.read(`${types}.d.ts`).replace(CODES, widen));

  // An adapter is only ever given a gate of its own version.
  for (const name of fs.readdirSync(place.path("pkg/dist/adapters"))) {
    const file = `pkg/dist/adapters/${name}`;
    const gate = join(today.folder, today.exports["./node"]);
    place.write(file, place.read(file).replace(/\.\.\/node\/(gate|index)\.js/g, gate));
  }

  for (const [entry, file] of Object.entries(release.exports)) {
    if (!file.endsWith(".js")) continue;
    const [then, now] = [
      `import("${file}")`,
      `import("${join(today.folder, today.exports[entry])}")`,
    ];
    fits(`typeof ${now}`, `typeof ${then}`);
    for (const name of typeNames(place.path(file))) {
      const given = name === "HandlerContext" ? "<string>" : "";
      const pair = [`${now}.${name}${given}`, `${then}.${name}${given}`];
      fits(...(WRITTEN.test(name) ? pair.reverse() : pair));
    }
  }
  assert.ok(checks.length > 50, "the release's types were not found");
  place.write("checks.ts", checks.join("\n"));
  const options = "--noEmit --strict --skipLibCheck --module nodenext --target esnext checks.ts";
  const { status, stdout, stderr } = spawnSync(
    place.path("node_modules/.bin/tsc"),
    options.split(" "),
    {
      cwd: place.root,
      encoding: "utf8",
    },
  );
  return status === 0 ? "" : `tsc failed: ${stdout}${stderr}`;
}

/** The names of the types that a module of the release exports. */
function typeNames(file) {
  const text = fs.readFileSync(file.replace(/\.js$/, ".d.ts"), "utf8").replace(/^import .*/gm, "");
  const listed = [...text.matchAll(/^export type \{(.*?)\}/gm)].flatMap(([, all]) =>
    all.match(/\w+/g),
  );
  const marked = text.match(/(?<=(?:[{,] type|^export type|^export interface) )\w+/gm) ?? [];
  const passedOn = [...text.matchAll(/^export type \* from "(.*)"/gm)];
  return [
    ...listed,
    ...marked,
    ...passedOn.flatMap(([, from]) => typeNames(join(file, "..", from))),
  ];
}
