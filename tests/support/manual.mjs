// Runs the commands and code in the manual.
//
// A page's blocks run in order in one empty folder: `sh` as commands, `js` as a module, and
// `json file=PATH` is saved there. A block with any other tag, such as `sh install`, is left alone.
// A command that is meant to fail says so with a comment: `# exit 1`.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { delimiter, join } from "node:path";
import { REPOSITORY } from "./needs.mjs";
import { Project } from "./project.mjs";

const PAGES = [
  "README.md",
  "docs/adopt.md",
  "docs/getting-started.md",
  "docs/mcp.md",
  "docs/conversations.md",
];

export function blocks(page) {
  const found = fs
    .readFileSync(join(REPOSITORY, page), "utf8")
    .matchAll(/^```(.+)\n([\s\S]*?)^```$/gm);
  return [...found].map(([, tag, text]) => ({ tag, text }));
}

export function runManual(binaryFolder, packageFolder) {
  for (const page of PAGES) {
    const place = new Project();
    const servers = join(REPOSITORY, "node_modules/.bin");
    const env = { ...place.env, PATH: [binaryFolder, process.env.PATH, servers].join(delimiter) };
    fs.mkdirSync(place.path("../node_modules"));
    fs.symlinkSync(packageFolder, place.path("../node_modules/toolstamp"));
    let ran = 0;
    const run = (program, ...args) => {
      const { status, stdout, stderr } = spawnSync(program, args, {
        cwd: place.root,
        env,
        encoding: "utf8",
      });
      assert.equal(status, 0, `${page}:\n${args.at(-1)}\n${stdout}${stderr}`);
      ran++;
    };
    for (const { tag, text } of blocks(page)) {
      const [, file] = tag.split(" file=");
      if (file) place.write(file, text);
      if (tag === "js") run(process.execPath, "--input-type=module", "-e", text);
      if (tag === "sh")
        run(
          "bash",
          "-ec",
          text.replace(/^(.*?) +# exit (\d).*/gm, "s=0; $1 || s=$$?; [ $$s = $2 ]"),
        );
    }
    assert.ok(ran > 0, page);
  }
}
