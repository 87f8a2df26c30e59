// What a suite needs beyond the checkout, and the announced skip when it is missing.

import { existsSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";

export const REPOSITORY = resolve(import.meta.dirname, "../..");
export const TARGET_DIR = resolve(REPOSITORY, process.env.CARGO_TARGET_DIR ?? "target");
/** The binary that `cargo build` makes. */
export const BINARY = join(TARGET_DIR, "debug/toolstamp");
/** The Python into which `scripts/test` builds the module. */
export const PYTHON = join(REPOSITORY, "target/tools/python/bin/python");
export const SHARED_DATA = resolve(REPOSITORY, "../shared/data");

/**
 * Options for `test` or `describe` that skip it for want of something. Throws instead where
 * TOOLSTAMP_NO_SKIP forbids skipping.
 */
export function needs(present, what) {
  if (present) return {};
  if (process.env.TOOLSTAMP_NO_SKIP) throw new Error(`${what} is missing`);
  console.error(`skipped: a suite that needs ${what}`);
  return { skip: `needs ${what}` };
}

/** TOOLSTAMP_NO_DATA says that this machine is not meant to have it. */
export function needsSharedData(folder) {
  if (process.env.TOOLSTAMP_NO_DATA) return { skip: "TOOLSTAMP_NO_DATA is set" };
  return needs(existsSync(join(SHARED_DATA, folder)), `../shared/data/${folder}`);
}

export function needsPython() {
  return needs(
    existsSync(join(REPOSITORY, "python/toolstamp/_native.abi3.so")),
    "the Python module",
  );
}

export function needsNode(major) {
  return needs(Number.parseInt(process.versions.node, 10) >= major, `Node ${major} or later`);
}

/** The full path of the first of these programs that is on PATH. */
export function which(...programs) {
  const folders = process.env.PATH.split(delimiter);
  return programs.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
}
