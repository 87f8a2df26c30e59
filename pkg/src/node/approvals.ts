// `.toolstamp/approvals/`: requests, the approvals that answer them, and the spent nonces.

import { join } from "node:path";
import type { Decision } from "../generated/types.js";
import { messageOf } from "../json.js";
import { fs } from "./builtins.js";
import type { GateDecision } from "./denial.js";
import { hasCode, read, syncFolder, writeAtomically } from "./files.js";

export class Approvals {
  readonly #folder: string;
  readonly #used: string;

  constructor(folder: string) {
    this.#folder = folder;
    this.#used = join(folder, "used");
  }

  find(id: string): Uint8Array | undefined {
    const path = join(this.#folder, `${id}.approval.json`);
    return fs.existsSync(path) ? read(path) : undefined;
  }

  /** Leaves a request for a person, and says in the decision where it is or why it is not. */
  file(id: string, request: string, decision: Decision): GateDecision {
    const path = join(this.#folder, `${id}.request.json`);
    try {
      fs.mkdirSync(this.#folder, { recursive: true });
      writeAtomically(path, request, 0o600);
    } catch (error) {
      const detail = `${decision.detail}; the request could not be saved: ${messageOf(error)}`;
      return { ...decision, detail };
    }
    const next = `ask them to run \`toolstamp approve ${path}\`, then make the same call again`;
    return { ...decision, detail: `${decision.detail}; ${next}`, approval_request: path };
  }

  isSpent(nonce: string): boolean {
    return fs.lstatSync(join(this.#used, nonce), { throwIfNoEntry: false }) !== undefined;
  }

  /** Whether this process is the one that spends the nonce. Only one can create its file. */
  claim(nonce: string): boolean {
    fs.mkdirSync(this.#used, { recursive: true });
    try {
      fs.writeFileSync(join(this.#used, nonce), "", { flag: "wx" });
    } catch (error) {
      if (hasCode(error, "EEXIST")) return false;
      throw error;
    }
    syncFolder(this.#used);
    return true;
  }
}
