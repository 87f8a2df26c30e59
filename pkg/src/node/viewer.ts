#!/usr/bin/env node
// `toolstamp-viewer`: opens the audit viewer, which is one file, in the default browser.

import { spawn } from "node:child_process";
import { fileURLToPath } from "node:url";

const OPENERS: Partial<Record<NodeJS.Platform, string>> = { darwin: "open", win32: "explorer" };
const USAGE = `Usage: toolstamp-viewer [--path]

Opens the audit viewer in your browser ($BROWSER, or the system's). With --path, only prints where
the file is, so that you can copy it to an auditor.`;

const page = new URL("../../../www/dist/viewer.html", import.meta.url);
const given = process.argv.slice(2).join(" ");

if (given === "--path") {
  console.log(fileURLToPath(page));
} else if (given === "--help" || given === "-h") {
  console.log(USAGE);
} else if (given) {
  console.error(USAGE);
  process.exitCode = 2;
} else {
  console.log(`The viewer is at ${page}`);
  const opener = process.env.BROWSER || OPENERS[process.platform] || "xdg-open";
  spawn(opener, [page.href], { detached: true, stdio: "ignore" })
    .on("error", () => console.error(`Cannot run ${opener}; open that address in a browser.`))
    .unref();
}
