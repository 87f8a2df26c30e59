// Compressed chains and evidence files, which stand for the file that they hold.

import { checkSize } from "./size.js";

const PACKED = /(?<=\.jsonl)\.gz$/i;

/** The name of what a file of this name holds, if it is a compressed chain or evidence file. */
export function unpackedName(name: string): string | undefined {
  return PACKED.test(name) ? name.replace(PACKED, "") : undefined;
}

/** Throws if the file is damaged, or holds more than a log may. */
export function unpack(file: Blob): Promise<Blob> {
  let size = 0;
  const bounded = new TransformStream<Uint8Array, Uint8Array>({
    transform(piece, output) {
      size += piece.length;
      checkSize(size);
      output.enqueue(piece);
    },
  });
  const content = file.stream().pipeThrough(new DecompressionStream("gzip")).pipeThrough(bounded);
  return new Response(content).blob();
}

/**
 * The name under which to read a file that lies beside its own archive; none if it is only what an
 * interrupted archiving left. The first release starts a new chain under an archived one's name.
 */
export function nameBeside(name: string, size: number, archived: number): string | undefined {
  if (size === 0 || size === archived) return undefined;
  return name.replace(/\.jsonl$/i, " (after its archive)$&");
}
