// Runs every benchmark, or the named ones, and prints a Markdown table. `scripts/bench` builds first.

import { cpus } from "node:os";
import { agentdojo } from "./agentdojo.mjs";
import { confine } from "./confine.mjs";
import { decide, size, start } from "./decide.mjs";
import { gateway } from "./gateway.mjs";
import { history } from "./history.mjs";
import { hook } from "./hook.mjs";
import { patterns } from "./patterns.mjs";
import { linear, scale, viewer } from "./scale.mjs";
import { schemas } from "./schemas.mjs";
import { team } from "./team.mjs";
import { tree } from "./tree.mjs";
import { verify } from "./verify.mjs";

const all = {
  confine,
  history,
  agentdojo,
  decide,
  verify,
  start,
  size,
  gateway,
  team,
  hook,
  tree,
  patterns,
  scale,
  linear,
  schemas,
  viewer,
};
const named = process.argv.slice(2);
if (!named.every((name) => Object.hasOwn(all, name))) {
  console.error(`The benchmarks are: ${Object.keys(all).join(", ")}`);
  process.exit(2);
}

console.log(`${cpus().length} cores of ${cpus()[0].model}, Node ${process.versions.node}\n`);
console.log("| Work | Toolstamp | Beside | Result | Target |\n|---|---|---|---|---|");
for (const name of named.length > 0 ? named : Object.keys(all)) await all[name]();
