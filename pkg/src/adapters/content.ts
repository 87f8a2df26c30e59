// Turns the result of a tool that the binary ran into what a model can be shown.

import { stringifyExact } from "../exact.js";
import type { CallResult } from "../node/index.js";

/** The kinds of image that every provider takes. */
const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"] as const;

export type ImageType = (typeof IMAGE_TYPES)[number];

/** `data` is base64. */
export interface ImagePart {
  type: "image";
  mediaType: ImageType;
  data: string;
}

export type Part = { type: "text"; text: string } | ImagePart;

/** A result that holds an image. Each adapter puts the parts in its SDK's form. */
export class Pictured {
  readonly parts: Part[];

  constructor(parts: Part[]) {
    this.parts = parts;
  }

  map<T>(image: (part: ImagePart) => T): (Exclude<Part, ImagePart> | T)[] {
    return this.parts.map((part) => (part.type === "image" ? image(part) : part));
  }

  /** For a place that takes only text. */
  toString(): string {
    return lines(this.map(({ mediaType }) => text(`[an image, ${mediaType}]`)));
  }
}

type Members = Partial<Record<string, unknown>>;

export function contentOf({ stdout, result }: CallResult): string | Pictured {
  if (result === undefined) return stdout;
  const { content, structuredContent } = members(result);
  const blocks = Array.isArray(content) ? content.map(members) : [];
  const parts = blocks.map(partOf).filter((part) => part.type === "image" || part.text !== "");
  // A server should repeat its structured result as text, and not all do.
  if (structuredContent !== undefined && !blocks.some((block) => block.text)) {
    parts.unshift(text(stringifyExact(structuredContent)));
  }
  return parts.every((part) => part.type === "text") ? lines(parts) : new Pictured(parts);
}

export function dataUrl({ mediaType, data }: ImagePart): string {
  return `data:${mediaType};base64,${data}`;
}

function partOf(block: Members): Part {
  if (block.type === "text" && typeof block.text === "string") return text(block.text);
  const { mimeType, data = members(block.resource).blob } = {
    ...members(block.resource),
    ...block,
  };
  if (typeof data !== "string") return text(stringifyExact(block));
  const mediaType = IMAGE_TYPES.find((known) => known === mimeType);
  // Base64 as text would only fill the model's context.
  return mediaType
    ? { type: "image", mediaType, data }
    : text(`[${mimeType ?? "binary"} data, not shown]`);
}

function members(value: unknown): Members {
  return typeof value === "object" && value !== null ? (value as Members) : {};
}

function text(text: string): { type: "text"; text: string } {
  return { type: "text", text };
}

function lines(parts: { text: string }[]): string {
  return parts.map(({ text }) => (text.endsWith("\n") ? text : `${text}\n`)).join("");
}
