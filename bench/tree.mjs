// What a pin over a folder of 10,000 files adds to a start.

import { setTimeout as sleep } from "node:timers/promises";
import { Project } from "../tests/support/project.mjs";
import { duration, RELEASE, race, row, run } from "./support.mjs";

export async function tree() {
  const project = Project.create();
  // Shaped like node_modules: eight files of 8 KiB to a folder, three folders deep.
  for (let n = 0; n < 10_000; n++) {
    const path = `packages/package-${n >> 7}/dist/part-${n >> 3}/file-${n}.js`;
    project.write(path, `${n}`.padEnd(8192));
  }
  // A file that has only just changed is not cached.
  await sleep(3100);
  const toolstamp = (...args) => run(RELEASE, ["-C", project.root, ...args]).stdout;
  const portable = JSON.parse(toolstamp("pin", "packages"));
  project.tool("pinned", { run: { command: ["true"], portable } });
  project.tool("plain", { run: { command: ["true"] } });

  const call = (tool) => () => toolstamp("call", tool, "--agent", "dev");
  const hash = ["-type", "f", "-exec", "openssl", "sha256", "{}", "+"];
  const peer = () => run("find", [project.path("packages"), ...hash]);
  const [pinned, plain, hashed] = await race({ rounds: 11 }, call("pinned"), call("plain"), peer);
  row(
    "A start with 10,000 pinned files",
    duration(pinned),
    `with no pin ${duration(plain)}; \`openssl sha256\` of them ${duration(hashed)}`,
    `${duration(pinned - plain)} added`,
    "under 100 ms",
    pinned - plain < 100,
  );
}
