// The project that the hosts serve, and what its marks and its log say has happened.

import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { jsonLines, Key, Project } from "../support/project.mjs";
import { MARK } from "./index.mjs";

export const AUDIT = ".toolstamp/audit";
const APPROVALS = ".toolstamp/approvals";

/** It allows `mark`, except that a call whose id is `risky` needs an approval. */
export class MarkProject extends Project {
  #approver = new Key();

  constructor() {
    super();
    const risky = [{ argument: "/id", op: "eq", value: "risky" }];
    const rules = [
      { id: "all", effect: "allow" },
      { id: "ask", effect: "approve", when: risky },
    ];
    this.write(".toolstamp/trust/test.pub", this.key.pem);
    this.write(".toolstamp/approvers/test.pub", this.#approver.pem);
    this.policy({ rules });
    this.scope({ allow: [{ path: "ran", access: "write" }] });
    this.tool("mark", MARK);
    this.write("ran/marks", "");
  }

  /** Has the gate ask for an approval of the risky call, and gives it. */
  async approve(gate, more) {
    assert.equal(await gate.call("risky", more), "APPROVAL_REQUIRED", gate.stderr);
    const request = this.#files(APPROVALS).find((file) => file.endsWith(".request.json"));
    this.ok("approve", request, "--yes", "--key", this.#approver.save(join(this.home, "a.key")));
  }

  chains() {
    return this.#files(AUDIT).filter((file) => file.endsWith(".jsonl"));
  }

  /** How often the tool ran with this id. */
  runs(id) {
    return this.#marks().filter((mark) => mark === id).length;
  }

  /** How many whole records allow a call with this id and no other argument. */
  allowed(id) {
    const whole = this.chains().map((chain) => this.read(chain).replace(/[^\n]*$/, ""));
    const args = () => this.keyedDigest(JSON.stringify({ id, seconds: 0 }));
    const allows = (record) => record.decision === "allow" && record.arguments === args();
    return jsonLines(whole.join("")).filter(allows).length;
  }

  /** Every run has a record of its own, and the one approval has allowed at most one. */
  assertSound() {
    for (const id of this.#marks())
      assert.ok(this.runs(id) <= this.allowed(id), `${id} ran unrecorded`);
    assert.ok(this.runs("risky") <= 1, "the approval worked twice");
  }

  #marks() {
    return this.read("ran/marks").split("\n").filter(Boolean);
  }

  #files(folder) {
    const names = fs.existsSync(this.path(folder)) ? fs.readdirSync(this.path(folder)) : [];
    return names.sort().map((name) => this.path(join(folder, name)));
  }
}
