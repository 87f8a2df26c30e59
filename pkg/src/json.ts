// Turns JavaScript's strings and values into the bytes that the verifier reads, changing nothing.

import { stringifyExact } from "./exact.js";
import type { Decision } from "./generated/types.js";

/** The reader's limit. */
export const MAX_BYTES = 8 << 20;

/** JSON text, its UTF-8 bytes, or an object or array that holds only JSON values. */
export type JsonSource = string | Uint8Array | object;

/** A call's arguments as the JSON text that a model wrote, for the strict reader to judge. */
export class JsonText {
  readonly text: string | Uint8Array;

  constructor(text: string | Uint8Array) {
    this.text = text;
  }
}

/** A call's arguments as the verifier takes them. */
export interface Arguments {
  bytes: Uint8Array;
  /** Why they are not JSON. The bytes are then empty, which the verifier denies. */
  problem?: string;
}

export function encodeArguments(args: unknown): Arguments {
  try {
    return { bytes: utf8(args instanceof JsonText ? args.text : stringify(args, inexactKind)) };
  } catch (error) {
    return { bytes: new Uint8Array(), problem: messageOf(error).replaceAll(/\s+/g, " ") };
  }
}

/** What a handler returned. Throws a TypeError if JSON cannot hold it. */
export function resultBytes(result: unknown): Uint8Array {
  return utf8(result instanceof JsonText ? result.text : stringify(result, () => undefined));
}

/** The verifier saw only that the arguments were unreadable; this adds why. */
export function withCause<T extends Decision>(decision: T, { problem }: Arguments): T {
  if (problem === undefined || decision.reason !== "ARGUMENTS_INVALID") return decision;
  return { ...decision, detail: `the arguments are not JSON: ${problem}` };
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

const encoder = new TextEncoder();

/** Throws a TypeError if the source is a value that JSON cannot hold. */
export function jsonBytes(source: JsonSource): Uint8Array {
  if (source instanceof ArrayBuffer) return utf8(new Uint8Array(source));
  const isText = typeof source === "string" || ArrayBuffer.isView(source);
  return utf8(isText ? source : stringify(source, bigintKind));
}

/** At most one byte past the reader's limit: enough to be refused, and wasm memory never shrinks. */
export function utf8(text: string | ArrayBufferView): Uint8Array {
  const limit = MAX_BYTES + 1;
  if (typeof text !== "string") {
    return new Uint8Array(text.buffer, text.byteOffset, Math.min(text.byteLength, limit));
  }
  const start = text.slice(0, limit);
  if (start.isWellFormed()) return encoder.encode(start);
  // The encoder would repair a lone surrogate. Ending there on a byte that is never UTF-8 makes the
  // reader refuse it, on the right line.
  const bytes = encoder.encode(start.slice(0, start.search(/\p{Surrogate}/u) + 1));
  return bytes.fill(0xff, -1);
}

/** Like `JSON.stringify`, but throws where that would drop or convert something. */
function stringify(value: unknown, refusedKind: (value: unknown) => string | undefined): string {
  let room = MAX_BYTES;
  return stringifyExact(value, function (key, converted) {
    const foreign =
      foreignKind(converted) ?? (this[key] === converted ? undefined : "not plain data");
    const kind = foreign ? `${foreign}, which JSON cannot hold` : refusedKind(converted);
    if (kind) {
      const place = key === "" ? "the value" : `the member ${JSON.stringify(key)}`;
      throw new TypeError(`${place} is ${kind}`);
    }
    // A few objects that share members can spell out to any length.
    room -= typeof converted === "string" ? converted.length + 1 : 1;
    if (!Array.isArray(this)) room -= key.length;
    if (room < 0) throw new TypeError("the value is over the limit of 8 MiB");
    return converted;
  });
}

/** As digits, such a number would pass for a 64-bit id, though it may have been rounded. */
function inexactKind(value: unknown): string | undefined {
  const isInexact = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return isInexact
    ? "a number beyond 2^53, which JavaScript rounds; give a BigInt or a string"
    : undefined;
}

/** A document holds only what a double does. */
function bigintKind(value: unknown): string | undefined {
  return typeof value === "bigint" ? "a bigint, which JSON cannot hold" : undefined;
}

function foreignKind(value: unknown): string | undefined {
  switch (typeof value) {
    case "string":
    case "boolean":
    case "bigint":
      return undefined;
    case "number":
      return Number.isFinite(value) ? undefined : String(value);
    case "object":
      return value === null || Array.isArray(value) || isPlain(value)
        ? undefined
        : "not plain data";
    case "undefined":
      return "undefined";
    default:
      return `a ${typeof value}`;
  }
}

/** Counts prototypes instead of comparing them, so that an object from another realm passes. */
function isPlain(object: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(object);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}
