// Keeps the verifier's gate in step with the files. They are read again when their stamps change,
// and verified again only when their bytes do.

import { join, parse } from "node:path";
import * as wasm from "../generated/verifier.js";
import { messageOf } from "../json.js";
import { util } from "./builtins.js";
import { list, read, Stamps } from "./files.js";

export interface Layout {
  /** Absolute, with no link in it. */
  root: string;
  /** A trust store outside `.toolstamp/`. */
  trust: string | undefined;
  requireSignedPolicy: boolean;
}

/** With neither member, nothing is there. */
interface Found<T> {
  content?: T;
  problem?: string;
}

type Keys = Found<[name: string, content: Buffer][]>;

interface ConfigFiles {
  trust: Keys;
  approvers: Keys;
  policy: Found<Buffer>;
  scope: Found<Buffer>;
}

interface Snapshot<T> {
  stamps: Stamps;
  found: T;
}

/** The spellings of a document's extension that a gate looks for, in order. */
const EXTENSIONS = [".json", ".JSON", ".Json"];

export class Documents {
  readonly #layout: Layout;
  readonly #folder: string;
  readonly #gate: wasm.Gate;
  readonly #manifests = new Map<string, Snapshot<Found<Buffer>>>();
  #config: Snapshot<ConfigFiles>;

  /** Throws on an empty trust store or an invalid policy. */
  constructor(layout: Layout) {
    this.#layout = layout;
    this.#folder = join(layout.root, ".toolstamp");
    this.#config = this.#readConfig();
    this.#gate = new wasm.Gate(this.#toWasm(this.#config.found));
  }

  /** The gate, current for this tool. */
  with(tool: string): wasm.Gate {
    this.#refreshConfig();
    this.#refreshTool(tool);
    return this.#gate;
  }

  /** The gate, current for every tool, and their names. */
  all(): [wasm.Gate, string[]] {
    this.#refreshConfig();
    const files = list(join(this.#folder, "manifests")).map((name) => parse(name));
    const names = new Set(
      files.filter(({ ext }) => EXTENSIONS.includes(ext)).map(({ name }) => name),
    );
    for (const name of names) this.#refreshTool(name);
    return [this.#gate, [...names].sort()];
  }

  free(): void {
    this.#gate.free();
  }

  #refreshConfig(): void {
    if (this.#config.stamps.hold()) return;
    const now = this.#readConfig();
    if (!util.isDeepStrictEqual(now.found, this.#config.found)) {
      this.#gate.configure(this.#toWasm(now.found));
    }
    this.#config = now;
  }

  #refreshTool(name: string): void {
    const known = this.#manifests.get(name);
    if (known?.stamps.hold() || !wasm.isToolName(name)) return;
    const stamps = new Stamps();
    const found = document(join(this.#folder, "manifests", name), stamps);
    if (!util.isDeepStrictEqual(found, known?.found ?? {})) this.#gate.load(name, source(found));
    // A caller can ask for any number of names that do not exist.
    if (found.content || found.problem) this.#manifests.set(name, { stamps, found });
    else this.#manifests.delete(name);
  }

  #readConfig(): Snapshot<ConfigFiles> {
    const stamps = new Stamps();
    const found = {
      trust: keys(this.#layout.trust ?? join(this.#folder, "trust"), stamps),
      approvers: keys(join(this.#folder, "approvers"), stamps),
      policy: document(join(this.#folder, "policy"), stamps),
      scope: document(join(this.#folder, "scope"), stamps),
    };
    return { stamps, found };
  }

  #toWasm({ trust, approvers, policy, scope }: ConfigFiles): wasm.Config {
    const { root, trust: outside, requireSignedPolicy } = this.#layout;
    return new wasm.Config(
      root,
      outside ? [outside] : [],
      keyFiles(trust),
      keyFiles(approvers),
      source(policy),
      source(scope),
      requireSignedPolicy,
    );
  }
}

function document(stem: string, stamps: Stamps): Found<Buffer> {
  return attempt(stamps, () => {
    const extension = EXTENSIONS.find((spelling) => stamps.take(stem + spelling));
    return extension ? { content: read(stem + extension) } : {};
  });
}

function keys(folder: string, stamps: Stamps): Keys {
  return attempt(stamps, () => {
    stamps.take(folder);
    const counts = (name: string) =>
      stamps.take(join(folder, name))?.isFile() || wasm.isKeyFile(name);
    return {
      content: list(folder)
        .filter(counts)
        .map((name) => [name, read(join(folder, name))]),
    };
  });
}

function attempt<T>(stamps: Stamps, find: () => Found<T>): Found<T> {
  try {
    return find();
  } catch (error) {
    stamps.spoil();
    return { problem: messageOf(error) };
  }
}

function source({ content, problem }: Found<Buffer>): wasm.Source {
  return new wasm.Source(content, problem);
}

function keyFiles({ content = [], problem }: Keys): wasm.KeyFiles {
  const files = new wasm.KeyFiles(problem);
  for (const [name, bytes] of content) files.add(name, bytes);
  return files;
}
