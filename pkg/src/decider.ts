// Decides calls over documents held in memory, for hosts with no file system.

import type { Decision, Manifest } from "./generated/types.js";
import * as wasm from "./generated/verifier.js";
import { encodeArguments, type JsonSource, jsonBytes, withCause } from "./json.js";
import { checkOptions } from "./options.js";
import { keyFiles, type PublicKey } from "./verifier.js";
import { loadWasm } from "./wasm.js";

export interface DeciderOptions {
  /** The keys whose signatures count. */
  trust: readonly PublicKey[];
  policy: JsonSource;
  /** Without one, every target is out of scope. */
  scope?: JsonSource | undefined;
  /** Each manifest, under its tool's name. */
  manifests: Readonly<Record<string, JsonSource>>;
  /** The trust store's `quorum.json`. With it, only what `catalog` lists can run. */
  quorum?: JsonSource | undefined;
  /** A decider remembers no earlier catalog, so set the quorum's `min_version`. */
  catalog?: JsonSource | undefined;
  endorsements?: readonly JsonSource[] | undefined;
  /** Where relative paths start: an absolute POSIX path with no link in it. Default: `/project`. */
  root?: string;
  /** The content of the symbolic link at an absolute path, if there is one. Default: none is. */
  readLink?: (path: string) => string | undefined;
  /** `sha256:HEX` of the file at an absolute path. Without it, a tool with pins is denied. */
  fileDigest?: (path: string) => string;
  requireSignedPolicy?: boolean;
}

/** It records nothing and spends no approval, so an `approve` rule always asks for one. */
export interface Decider {
  /** The manifests that an agent may be shown, by name. */
  tools(agent: string, time?: Date): Manifest[];
  check(call: { tool: string; agent: string; arguments: unknown; time?: Date }): Decision;
}

const OPTION_TYPES = {
  trust: "object",
  policy: "string or object",
  scope: "string or object",
  manifests: "object",
  quorum: "string or object",
  catalog: "string or object",
  endorsements: "object",
  root: "string",
  readLink: "function",
  fileDigest: "function",
  requireSignedPolicy: "boolean",
};

/** Rejects when there is no trusted key, or the policy or a signed scope is invalid. */
export async function createDecider(options: DeciderOptions): Promise<Decider> {
  checkOptions(options, OPTION_TYPES);
  await loadWasm();
  const source = (document?: JsonSource) =>
    document === undefined ? undefined : jsonBytes(document);
  const [trust, endorsements] = [keyFiles("trust", options.trust), new wasm.KeyFiles()];
  if (options.quorum !== undefined) trust.add("quorum.json", jsonBytes(options.quorum));
  else if (options.catalog !== undefined || options.endorsements !== undefined) {
    throw new TypeError("a catalog counts only under a quorum; give the option quorum too");
  }
  for (const one of options.endorsements ?? []) endorsements.add("", jsonBytes(one));
  const gate = new wasm.Decider(
    options.root ?? "/project",
    trust,
    source(options.policy),
    source(options.scope),
    options.requireSignedPolicy ?? false,
    source(options.catalog),
    endorsements,
  );
  const names = Object.keys(options.manifests).sort();
  for (const name of names) gate.load(name, source(options.manifests[name]));
  const host: wasm.Host = {
    readLink: (path) => {
      const link = options.readLink?.(path) ?? undefined;
      if (link === undefined || typeof link === "string") return link;
      throw new TypeError("the option readLink must give a string or undefined");
    },
    fileDigest: (path) => {
      if (!options.fileDigest) throw new Error("the option fileDigest is not set");
      return String(options.fileDigest(path));
    },
  };
  return {
    tools: (agent, time = new Date()) =>
      names.flatMap((name) => JSON.parse(gate.offer(name, String(agent), time.getTime()) ?? "[]")),
    check({ tool, agent, arguments: args, time = new Date() }) {
      const encoded = encodeArguments(args);
      const decision = gate.check(String(tool), String(agent), encoded.bytes, time.getTime(), host);
      return withCause(JSON.parse(decision), encoded);
    },
  };
}
