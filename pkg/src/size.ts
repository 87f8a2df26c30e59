// How much of audit logs can be open at once.

/** Every call is held in memory, at about twice its size on disk, and wasm can address 4 GiB. */
const MAX_LOG_BYTES = 2 ** 30;

/** Throws if logs of this size cannot be held together. */
export function checkSize(bytes: number): void {
  if (bytes <= MAX_LOG_BYTES) return;
  throw new Error("the log is over the limit of 1 GiB; `toolstamp audit replay` streams any size");
}
