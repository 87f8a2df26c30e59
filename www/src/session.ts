// What the auditor has given the page: a log, its seals, and the keys that they trust.

import type { Report } from "toolstamp";
import { ask } from "./client.js";

/** A public key or a seal is far smaller. */
const MAX_SMALL_FILE = 8 << 20;

/** A file, and whether it came inside a folder. */
export interface Given {
  file: File;
  inFolder: boolean;
}

/** It sends `change` whenever a member below changes. */
export class Session extends EventTarget {
  /** The text of each key that the auditor supplied or confirmed. */
  readonly keys = new Set<string>();
  report: Report | undefined;
  /** Differs for each log that is opened. */
  files: File[] = [];
  busy = false;
  error: unknown;

  /** Seals join the open log; any other part of a log replaces it. */
  async add(given: Given[]): Promise<void> {
    if (this.busy || given.length === 0) return;
    const isKey = ({ file }: Given) => /\.(pub|pem|key)$/i.test(file.name);
    // Keys in the same folder as a log came with it, so the auditor has not vouched for them.
    const folderHasLog = given.some((one) => one.inFolder && !isKey(one));
    const own = given.filter((one) => isKey(one) && !(one.inFolder && folderHasLog));
    const others = given.filter((one) => !own.includes(one)).map(({ file }) => file);
    await this.#update(others.length > 0, async () => {
      for (const { file } of own) this.keys.add(await keyText(file));
      if (others.length === 0) return;
      const onlySeals =
        others.length < 100 && (await Promise.all(others.map(isSeal))).every(Boolean);
      const files = onlySeals ? [...this.files, ...others] : others;
      await ask("open", files);
      this.files = files;
    });
  }

  confirm(key: string): Promise<void> {
    return this.#update(false, async () => void this.keys.add(key));
  }

  onChange(listener: () => void): void {
    this.addEventListener("change", listener);
    listener();
  }

  async #update(isSlow: boolean, work: () => Promise<void>): Promise<void> {
    [this.busy, this.error] = [isSlow, undefined];
    this.dispatchEvent(new Event("change"));
    await work().catch((error: unknown) => {
      this.error = error;
    });
    if (this.files.length > 0) this.report = await ask("report", [...this.keys]);
    this.busy = false;
    this.dispatchEvent(new Event("change"));
  }
}

async function keyText(file: File): Promise<string> {
  const text = await file.slice(0, MAX_SMALL_FILE).text();
  await ask("checkKey", text).catch(({ message }: Error) => {
    throw new Error(message.replace("trust[0].pub", () => file.name));
  });
  return text;
}

async function isSeal(file: File): Promise<boolean> {
  return file.size < MAX_SMALL_FILE && (await file.text()).includes('"toolstamp/seal/v1"');
}
