// Opens the compressed chains and evidence files among what was given.

import { nameBeside, unpack, unpackedName } from "../../pkg/dist/archive.js";
import { fileOf, refTo } from "./files.js";
import type { Found, Source } from "./source.js";

/** Node gates keep empty markers there, which are no part of the log. */
const MARKER = /\/\.writers\/[^/]+$/;

export function unpacking(source: Source): Source {
  return async () => {
    const found = (await source()).filter(({ path }) => !MARKER.test(path));
    const archives = new Map<string, Found>();
    for (const { path, file } of found) {
      const inner = unpackedName(path);
      if (inner) archives.set(inner, { path: inner, file: await opened(file) });
    }
    const plain = found.filter(({ path }) => !unpackedName(path));
    return [...archives.values(), ...plain.flatMap((one) => beside(one, archives.get(one.path)))];
  };
}

async function opened(ref: Found["file"]): Promise<Found["file"]> {
  if (typeof ref === "string") return ref;
  const content = await unpack(fileOf(ref)).catch(() => undefined);
  const name = unpackedName(ref.name) ?? ref.name;
  return content
    ? refTo(new File([content], name, { lastModified: ref.lastModified }))
    : "unreadable";
}

function beside({ path, file }: Found, archive: Found | undefined): Found[] {
  if (typeof file === "string" || typeof archive?.file !== "object") return [{ path, file }];
  const other = nameBeside(path, file.size, archive.file.size);
  return other ? [{ path: other, file: { ...file, name: other.replace(/^.*\//, "") } }] : [];
}
