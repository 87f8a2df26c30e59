// Seeded choices, so that a failure can be repeated.

import { createHash } from "node:crypto";

export function seeded(seed) {
  let drawn = 0;
  const below = (n) =>
    createHash("sha256").update(`${seed} ${drawn++}`).digest().readUInt32BE() % n;
  const pick = (...choices) => choices[below(choices.length)];
  const some = (most, make) => Array.from({ length: below(most + 1) }, (_, at) => make(at));
  return { below, pick, some };
}
