// Sorts the files of one drop or dialog into inputs. The verifier says what each file is.

import type { FileKind } from "toolstamp";
import { kindOf, type LogPart, startOf } from "../../../pkg/dist/log.js";
import type { FileRef } from "../files.js";
import type { Aim, Input, LogInput, Role } from "../inputs.js";
import type { Found } from "../source.js";
import { readable } from "./read.js";
import { CHANGED_ON_DISK } from "./words.js";

/** Enough to tell that a file is of no interest, without reading megabytes of it. */
const FIRST_LOOK = 64 << 10;
const FILES_AT_ONCE = 32;
const NO_RECORD =
  "it holds no record; give an audit folder, or what `toolstamp audit export` wrote";
const UNUSABLE = {
  archive: ["Not a log", "it is compressed; unpack it, and give what it holds"],
  empty: ["Not a log", "it is an empty folder"],
  no_chain: ["Not a log", NO_RECORD],
  unreadable: ["Unreadable", CHANGED_ON_DISK],
} as const;

type Seen = (FileKind | { kind: Exclude<Found["file"], FileRef> }) & {
  path: string;
  file: FileRef;
  bytes: Uint8Array;
};

let lastId = 0;

export function newId(): number {
  return ++lastId;
}

export async function sort(found: Found[], aim: Aim): Promise<Input[]> {
  const seen: Seen[] = [];
  const ordered = found.toSorted((one, other) => one.path.localeCompare(other.path));
  for (let at = 0; at < ordered.length; at += FILES_AT_ONCE) {
    seen.push(...(await Promise.all(ordered.slice(at, at + FILES_AT_ONCE).map(look))));
  }
  const use = (one: Seen) => useOf(one, aim);
  const { logs, rest } = gatherLogs(seen, use);
  const uses = Map.groupBy(rest, use);
  const mixed = new Set(seen.filter((one) => !belongsAmongKeys(one)).map(({ path }) => top(path)));
  const alone = (uses.get("alone") ?? []).flatMap((one) =>
    single(one, logs, role(one, mixed, aim)),
  );
  const policies = (uses.get("policy") ?? []).map(
    ({ path, bytes }): Input => ({ type: "policy", ...named(path), bytes }),
  );
  const documents = [...Map.groupBy(uses.get("document") ?? [], ({ path }) => top(path))].map(
    ([folder, own]): Input => ({
      type: "documents",
      ...named(folder || firstOf(own)),
      files: own.map(({ path, bytes, kind }) => ({ path, bytes, isPolicy: kind === "policy" })),
    }),
  );
  const others = uses.get("none") ?? [];
  const paths = others.map(({ path }) => path);
  const ignored: Input[] = paths[0] ? [{ type: "ignored", ...named(firstOf(others)), paths }] : [];
  const byUrgency = alone.toSorted((one, other) => urgency(other) - urgency(one));
  return [...logs, ...byUrgency, ...policies, ...documents, ...ignored];
}

async function look({ path, file }: Found): Promise<Seen> {
  const nothing = {
    path,
    file: { id: -1, name: "", size: 0, lastModified: 0 },
    bytes: new Uint8Array(),
  };
  if (typeof file === "string") return { ...nothing, kind: file };
  try {
    const first = new Uint8Array(await readable(file).slice(0, FIRST_LOOK).arrayBuffer());
    const found = kindOf(path, first);
    const isDull = found.kind === "other" && !isLoose(path) && !/\.json$/i.test(path);
    if (found.kind === "chain" || isDull) return { ...nothing, ...found, file };
    if (file.size <= FIRST_LOOK) return { ...found, path, file, bytes: first };
    const bytes = await startOf(readable(file));
    return { ...kindOf(path, bytes), path, file, bytes };
  } catch {
    return { ...nothing, kind: "unreadable" };
  }
}

type Use = "alone" | "document" | "policy" | "none";

/** A file that is given by itself to be verified or tried is taken so, whatever it holds. */
function useOf({ kind, path }: Seen, aim: Aim): Use {
  const isJson = ["seal", "stored", "policy", "document", "other"].includes(kind);
  if (isLoose(path) && aim === "documents" && isJson) return "document";
  if (isLoose(path) && kind === "policy") return "policy";
  if (isLoose(path) && aim === "policy" && kind === "other" && /\.json$/i.test(path))
    return "policy";
  if (kind === "document" || kind === "policy") return "document";
  return kind === "other" || kind === "skipped" ? "none" : "alone";
}

/** An evidence file is a log, and so is each folder with chains or stored documents. */
function gatherLogs(seen: Seen[], use: (one: Seen) => Use): { logs: LogInput[]; rest: Seen[] } {
  const folderOf = ({ path }: Seen) => path.replace(/(^|\/)(documents\/)?[^/]*$/, "");
  const isCore = (one: Seen) => ["chain", "stored"].includes(one.kind) && use(one) === "alone";
  const folders = new Set(seen.filter(isCore).map(folderOf));
  // As for the binary, every `.jsonl` file of an audit folder is a chain, whatever it holds.
  const mayBePart = ({ kind, path }: Seen) =>
    kind === "no_chain" || (kind === "unreadable" && /\.jsonl$|documents(\/|$)/i.test(path));
  const isPart = (one: Seen) => isCore(one) || (mayBePart(one) && folders.has(folderOf(one)));
  const chains = [...Map.groupBy(seen.filter(isPart), folderOf)];
  const logs = [
    ...seen.filter(({ kind }) => kind === "evidence").map((one) => logOf(one.path, [one])),
    ...chains.map(([folder, own]) => logOf(folder || firstOf(own), own)),
  ];
  return { logs, rest: seen.filter((one) => one.kind !== "evidence" && !isPart(one)) };
}

function logOf(path: string, own: Seen[]): LogInput {
  const parts = own.map(({ kind, file }): LogPart<FileRef> => {
    return {
      name: file.name,
      kind: kind === "evidence" || kind === "stored" ? kind : "chain",
      file,
    };
  });
  return {
    type: "log",
    ...named(path),
    parts,
    origins: own.flatMap((one) => ("origin" in one && one.origin ? [one.origin] : [])),
    stamp: own.map(({ file }) => `${file.name}/${file.size}/${file.lastModified}`).join(),
    reading: newId(),
    problem: own.some(({ kind }) => kind === "unreadable") ? CHANGED_ON_DISK : undefined,
  };
}

function single(one: Seen, logs: LogInput[], role: Role | undefined): Input[] {
  const base = named(one.path.replace(/\/$/, ""));
  switch (one.kind) {
    case "seal":
      return [
        { type: "seal", ...base, bytes: one.bytes, problem: one.problem, log: nearest(one, logs) },
      ];
    case "key": {
      const owner = one.file.name.replace(/\.[^.]*$/, "");
      return [{ type: "key", ...base, signer: one.id, pem: one.pem, owner, role }];
    }
    case "bad_key":
      return [
        {
          type: "unusable",
          ...base,
          label: "Unusable key",
          problem: `it ${one.problem}`,
          isKey: true,
        },
      ];
    case "archive":
    case "empty":
    case "no_chain":
    case "unreadable": {
      const [label, problem] = UNUSABLE[one.kind];
      return [{ type: "unusable", ...base, label, problem, isKey: false }];
    }
    default:
      return [];
  }
}

/** A key in a folder with other things came with them, so the reader has not vouched for it. */
function role({ path }: Seen, mixedFolders: Set<string>, aim: Aim): Role | undefined {
  if (!isLoose(path) && mixedFolders.has(top(path))) return undefined;
  return aim === "approvers" || /(^|\/)approvers\//.test(path) ? "approver" : "signer";
}

function belongsAmongKeys({ kind, file }: Seen): boolean {
  return kind === "key" || kind === "bad_key" || (kind === "other" && file.name.startsWith("."));
}

/** The one log that shares more of a seal's path than any other does. */
function nearest({ path }: Seen, logs: LogInput[]): number | undefined {
  for (const steps = path.split("/"); steps.pop() !== undefined; ) {
    const folder = steps.map((step) => `${step}/`).join("");
    const near = logs.filter((log) => `${log.path}/`.startsWith(folder));
    if (near.length > 0) return near.length === 1 ? near[0]?.id : undefined;
  }
  return undefined;
}

function urgency({ type }: Input): number {
  return ["key", "seal", "unusable"].indexOf(type);
}

function named(path: string): { id: number; path: string; name: string } {
  return { id: newId(), path, name: path };
}

function firstOf([first, ...more]: Seen[]): string {
  return more.length > 0 ? `${first?.path} and ${more.length} more` : `${first?.path}`;
}

function isLoose(path: string): boolean {
  return !path.includes("/");
}

/** The folder that was given, or nothing for a file that was given by itself. */
function top(path: string): string {
  return path.slice(0, Math.max(0, path.indexOf("/")));
}
