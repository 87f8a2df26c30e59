// The viewer in Firefox and WebKit. Their drivers cannot drop from disk, so files are picked.

import assert from "node:assert/strict";
import { test } from "node:test";
import { FIREFOX, openInFirefox, openInWebKit, until, WEBKIT } from "./support/engines.mjs";
import { needs } from "./support/needs.mjs";
import { policy } from "./support/project.mjs";
import { evidence, GREET, KEY, PAGE, sealedLog } from "./support/viewer.mjs";

for (const [name, open, options] of [
  ["Firefox", openInFirefox, needs(FIREFOX, "Firefox")],
  ["WebKit", openInWebKit, needs(WEBKIT, "WebKitWebDriver with Xvfb")],
]) {
  test(`in ${name}, every tab judges what was last given`, options, async (t) => {
    const [a, b, { pick, run, close }] = [await sealedLog(), await sealedLog(), await open(PAGE)];
    t.after(close);
    const text = () => run("document.body.innerText");
    const sees = async (words) =>
      assert.ok(
        await until(async () => (await text()).includes(words)),
        `${words} is not in:\n${await text()}`,
      );
    const give = async (paths, words) => {
      await pick("Open files", ...paths);
      await sees(words);
    };

    await give([evidence(a), a.path(KEY), b.path(KEY)], "Intact, but not sealed");
    await give([a.path("seal.json")], "Intact and sealed");
    await give([b.path("seal.json")], "a seal does not fit");
    await give([evidence(b)], "Intact and sealed");
    await give([a.write("notes.jsonl", '{"note": 1}\n')], "No log among these files");
    assert.doesNotMatch(await text(), /intact/i);

    b.edit("evidence.jsonl", '"exit_code":0', '"exit_code":1');
    await give([b.path("evidence.jsonl")], "does not hold up");
    await sees("UNKNOWN_TOOL");
    await give([a.write("draft.json", policy({ rules: [] }))], "2 of 4 calls would change");
    await give([a.path(GREET), a.path(".toolstamp/scope.json")], "1 of 2 documents did not verify");
  });
}
