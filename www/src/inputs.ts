// The account of what the reader gave the page. Every result is derived from it.

import type { LogPart } from "../../pkg/dist/log.js";
import type { FileRef } from "./files.js";

/** What the reader was doing when they gave some files. */
export type Aim = "log" | "documents" | "policy" | "approvers";

/** An approver's key confirms approvals, and nothing else. */
export type Role = "signer" | "approver";

interface Named {
  id: number;
  /** Its path, from the top of what was dropped or picked. */
  path: string;
  /** The same, with a number if an earlier input has that path. */
  name: string;
}

export interface LogInput extends Named {
  type: "log";
  parts: LogPart<FileRef>[];
  /** The first record of each chain. Two copies of a log share one, and two logs never do. */
  origins: string[];
  /** The names, sizes and times of its files. */
  stamp: string;
  /** New each time that the files are read. */
  reading: number;
  problem: string | undefined;
}

export interface SealInput extends Named {
  type: "seal";
  bytes: Uint8Array;
  problem: string | null;
  /** The log that it came with, once fitted, or was assigned to by the reader. */
  log: number | undefined;
}

export interface KeyInput extends Named {
  type: "key";
  signer: string;
  pem: string;
  /** What the reader calls it. */
  owner: string;
  /** None while the reader has not vouched for it. */
  role: Role | undefined;
}

export interface PolicyInput extends Named {
  type: "policy";
  bytes: Uint8Array;
}

export interface DocumentsInput extends Named {
  type: "documents";
  files: { path: string; bytes: Uint8Array; isPolicy: boolean }[];
}

export interface UnusableInput extends Named {
  type: "unusable";
  /** What it is called on the page, such as "Not a log". */
  label: string;
  problem: string;
  /** A bad key was meant to add to a result. Anything else was meant to replace it. */
  isKey: boolean;
}

export interface IgnoredInput extends Named {
  type: "ignored";
  paths: string[];
}

export type Input =
  LogInput | SealInput | KeyInput | PolicyInput | DocumentsInput | UnusableInput | IgnoredInput;

export function ofType<Type extends Input["type"]>(inputs: readonly Input[], type: Type) {
  return inputs.filter((input): input is Extract<Input, { type: Type }> => input.type === type);
}

export function areKin(one: LogInput, other: LogInput): boolean {
  return one.origins.some((origin) => other.origins.includes(origin));
}

/** The account with new inputs first. One that is given again replaces its earlier reading. */
export function joined(old: readonly Input[], given: readonly Input[]): Input[] {
  const replaced = new Map<number, number>();
  for (const log of ofType(given, "log")) {
    const earlier = ofType(old, "log").find((one) => one.path === log.path && isSameLog(one, log));
    if (earlier) replaced.set(earlier.id, log.id);
  }
  const logOf = ({ log }: SealInput) => (log === undefined ? log : (replaced.get(log) ?? log));
  const kept = old
    .map((one) => (one.type === "seal" ? { ...one, log: logOf(one) } : one))
    .filter((one) => !replaced.has(one.id) && !given.some((next) => replaces(next, one)));
  const names = new Set(kept.map(({ name }) => name));
  return [...given.map((input) => ({ ...input, name: unique(input.path, names) })), ...kept];
}

/** Takes a name, with a number after it if it is taken already. */
export function unique(wanted: string, taken: Set<string>): string {
  let name = wanted;
  for (let copy = 2; taken.has(name); copy++) name = `${wanted} (${copy})`;
  taken.add(name);
  return name;
}

function isSameLog(old: LogInput, next: LogInput): boolean {
  return areKin(old, next) || old.origins.length === 0 || next.origins.length === 0;
}

/** A browser tells only the end of a path, so files of one name may come from different machines. */
function replaces(next: Input, old: Input): boolean {
  if (old.type === "policy" && next.type === "policy") return true;
  if (old.path !== next.path) return false;
  switch (old.type) {
    case "log":
      return false;
    case "key":
      return next.type === "key" && next.signer === old.signer && next.role === old.role;
    case "seal":
      if (next.type !== "seal") return false;
      return (
        old.problem !== null ||
        (old.log !== undefined && old.log === next.log) ||
        old.bytes.join() === next.bytes.join()
      );
    case "unusable":
      return true;
    default:
      return next.type === old.type;
  }
}

/** By signer id, what the reader calls each key that they vouch for. */
export function owners(inputs: readonly Input[]): Map<string, string> {
  const named = ofType(inputs, "key").filter(({ role, owner }) => role && owner);
  return new Map(named.map(({ signer, owner }) => [signer, owner]));
}

/** The keys that the reader gave this role. */
export function pems(inputs: readonly Input[], role: Role | undefined): string[] {
  return ofType(inputs, "key").flatMap((key) => (key.role === role ? [key.pem] : []));
}

export function shortId(signer: string): string {
  return signer.replace("sha256:", "").slice(0, 8);
}
