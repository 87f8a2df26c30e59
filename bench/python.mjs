// Deciding a call in Python, beside Cedar on the same rules.

import { setTimeout as sleep } from "node:timers/promises";
import { PYTHON } from "../tests/support/needs.mjs";
import { question, rules } from "./decide.mjs";
import { median, projectOf, run, speedRow } from "./support.mjs";

export async function python() {
  for (const count of [100, 1000]) {
    const [project, { ours, theirs }] = [projectOf(count), rules(count)];
    project.policy({ rules: ours });
    const questions = Array.from({ length: count }, (_, n) => question(n));
    const job = project.write("job.json", { policies: theirs.staticPolicies, questions });
    await sleep(3100);
    const { stdout } = run(PYTHON, ["bench/decide.py", project.root, job]);
    const [check, peer] = JSON.parse(stdout).map(median);
    speedRow(`\`Gate.check\` in Python, ${count} rules and tools`, check, "cedarpy", peer);
  }
}
