// Stands in for the person at an OAuth login.

import fs from "node:fs";
import { join } from "node:path";

/** Gives the project a browser whose user consents to everything. */
export function withBrowser(project) {
  project.env.BROWSER = join(project.home, "browser");
  fs.writeFileSync(project.env.BROWSER, `#!${process.execPath}\nfetch(process.argv[2]);\n`, {
    mode: 0o755,
  });
  return project;
}
