// Firefox and WebKit as the system has them, behind the few steps that both can be made to take.
// Each function opens a page, and gives `pick(label, ...paths)`, `run(script)` and `close()`.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { which } from "./needs.mjs";
import { temporaryFolder } from "./project.mjs";

export const FIREFOX = which("firefox", "firefox-esr");
export const WEBKIT = which("Xvfb") && which("WebKitWebDriver");

const picker = (label) => `input[aria-label="${label}"]`;

/** Playwright needs a Firefox of its own, so this speaks WebDriver BiDi. */
export async function openInFirefox(url) {
  const [profile, port] = [temporaryFolder(), await freePort()];
  // It would otherwise look for its maker's servers.
  fs.writeFileSync(join(profile, "user.js"), 'user_pref("network.dns.disabled", true);');
  const flags = ["--headless", "--profile", profile, `--remote-debugging-port=${port}`];
  const env = { PATH: process.env.PATH, HOME: profile };
  const browser = spawn(FIREFOX, flags, { env, stdio: ["ignore", "ignore", "pipe"] });
  process.on("exit", () => browser.kill());
  let said = "";
  browser.stderr.on("data", (text) => {
    said += text;
  });
  assert.ok(await until(() => said.includes("BiDi listening")), said);
  const socket = new WebSocket(`ws://127.0.0.1:${port}/session`);
  await once(socket, "open");
  // No event is subscribed to, so the next message is the answer.
  const send = async (method, params) => {
    socket.send(JSON.stringify({ id: 1, method, params }));
    const [{ data }] = await once(socket, "message");
    return JSON.parse(data).result ?? assert.fail(`${method}: ${data}`);
  };
  await send("session.new", { capabilities: {} });
  const { context } = await send("browsingContext.create", { type: "tab" });
  await send("browsingContext.navigate", { context, url, wait: "complete" });
  const evaluate = async (expression) =>
    (await send("script.evaluate", { expression, target: { context }, awaitPromise: true })).result;
  return {
    async pick(label, ...files) {
      const { sharedId } = await evaluate(`document.querySelector('${picker(label)}')`);
      await send("input.setFiles", { context, element: { sharedId }, files });
    },
    run: async (script) => (await evaluate(script)).value,
    close: () => Promise.all([once(browser, "exit"), send("browser.close", {})]),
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
