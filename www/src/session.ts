// What the auditor has given the page: a log, its seals, and the keys that they trust.

import type { KeyReport, Report } from "toolstamp";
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
  /** The text of each signer's key that the auditor supplied or confirmed. */
  readonly keys = new Set<string>();
  /** These confirm approvals, and nothing else. */
  readonly #approvers = new Set<string>();
  report: Report | undefined;
  /** Differs for each log that is opened. */
  files: File[] = [];
  busy = false;
  error: unknown;

  /** Seals and a log join, in either order. Another log replaces the open one. */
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
      const joins = (await areSeals(others)) || (await areSeals(this.files));
      const files = joins ? [...this.files, ...others] : others;
      await ask("open", files);
      this.files = files;
    });
  }

  addApprovers(files: File[]): Promise<void> {
    return this.#update(false, async () => {
      for (const file of files) this.#approvers.add(await keyText(file));
    });
  }

  /** Confirms a key for what the log shows it to have signed. */
  confirm({ pem, roles }: KeyReport): Promise<void> {
    const keys = roles.every((role) => role === "approver") ? this.#approvers : this.keys;
    return this.#update(false, async () => void keys.add(pem));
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
    if (this.files.length > 0)
      this.report = await ask("report", [...this.keys], [...this.#approvers]);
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

async function areSeals(files: File[]): Promise<boolean> {
  for (const file of files) {
    if (!(await file.slice(0, MAX_SMALL_FILE).text()).includes('"toolstamp/seal/v1"')) return false;
  }
  return true;
}
