// Real Chromium, and a loopback server for the pages that it opens.

import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname, join } from "node:path";
import { chromium } from "playwright-core";
import { needs, which } from "./needs.mjs";

const executablePath =
  process.env.TOOLSTAMP_CHROMIUM ?? which("chromium", "chromium-browser", "google-chrome");

const TYPES = { ".html": "text/html", ".js": "text/javascript", ".mjs": "text/javascript" };

export function needsChromium() {
  return needs(executablePath, "Chromium, on PATH or in TOOLSTAMP_CHROMIUM");
}

/** A Playwright browser, which the caller closes. */
export function launchChromium() {
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** Serves a folder, with an empty page at `/`. Returns its `url`, and `close`. */
export async function serveFolder(folder) {
  const server = createServer(async (request, response) => {
    const { pathname } = new URL(request.url, "http://localhost");
    if (pathname === "/") {
      response.writeHead(200, { "content-type": "text/html" }).end("<!doctype html>");
      return;
    }
    const body = await readFile(join(folder, pathname)).catch(() => undefined);
    const type = TYPES[extname(pathname)] ?? "application/octet-stream";
    response.writeHead(body ? 200 : 404, { "content-type": type }).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => server.close().closeAllConnections();
  return { url: `http://127.0.0.1:${server.address().port}/`, close };
}
