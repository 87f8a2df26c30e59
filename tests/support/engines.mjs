// Firefox and WebKit as the system has them, behind the few steps that both can be made to take.
// Each function opens a page, and gives `pick(label, ...paths)`, `run(script)` and `close()`.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { firefox } from "playwright-core";
import { which } from "./needs.mjs";
import { temporaryFolder } from "./project.mjs";

export const FIREFOX = which("firefox", "firefox-esr");
export const WEBKIT = which("Xvfb") && which("WebKitWebDriver");

const picker = (label) => `input[aria-label="${label}"]`;

export async function openInFirefox(url) {
  const browser = await firefox.launch({
    channel: "moz-firefox",
    executablePath: FIREFOX,
    // It would otherwise look for its maker's servers.
    firefoxUserPrefs: { "network.dns.disabled": true },
  });
  const page = await browser.newPage();
  page.setDefaultTimeout(120_000);
  await page.goto(url);
  return {
    pick: (label, ...paths) => page.locator(picker(label)).first().setInputFiles(paths),
    run: (script) => page.evaluate(script),
    close: () => browser.close(),
  };
}

/** WebKitGTK has no headless mode, so it gets a display of its own. */
export async function openInWebKit(url) {
  const screen = spawn("Xvfb", ["-displayfd", "1", "-nolisten", "tcp"], {
    stdio: ["ignore", "pipe", "ignore"],
  });
  const [[display], port] = await Promise.all([once(screen.stdout, "data"), freePort()]);
  const env = {
    PATH: process.env.PATH,
    HOME: temporaryFolder(),
    DISPLAY: `:${Number(display)}`,
    WEBKIT_DISABLE_COMPOSITING_MODE: "1",
  };
  const driver = spawn(WEBKIT, [`--port=${port}`], { env, stdio: "ignore" });
  const stop = () => [driver.kill(), screen.kill()];
  process.on("exit", stop);
  const send = async (path, body, method = "POST") => {
    const response = await fetch(`http://127.0.0.1:${port}${path}`, {
      method,
      body: JSON.stringify(body),
    });
    const { value } = await response.json();
    assert.ok(response.ok, `${path}: ${JSON.stringify(value)}`);
    return value;
  };
  try {
    await until(() => send("/status", undefined, "GET").catch(() => false));
    const session = `/session/${(await send("/session", { capabilities: {} })).sessionId}`;
    await send(`${session}/url`, { url });
    return {
      async pick(label, ...paths) {
        const found = await send(`${session}/element`, {
          using: "css selector",
          value: picker(label),
        });
        await send(`${session}/element/${Object.values(found)[0]}/value`, {
          text: paths.join("\n"),
        });
      },
      run: (script) => send(`${session}/execute/sync`, { script: `return ${script}`, args: [] }),
      close: () => send(session, undefined, "DELETE").finally(stop),
    };
  } catch (error) {
    stop();
    throw error;
  }
}

/** Whether the condition came to hold within two minutes. */
export async function until(holds) {
  for (const end = Date.now() + 120_000; Date.now() < end; await sleep(100)) {
    if (await holds()) return true;
  }
  return false;
}

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}
