// Where the native binary is, when npm has installed it.

import { createRequire } from "node:module";

/** The optional package that holds the binary for this platform. */
export const PLATFORM_PACKAGE = `@toolstamp/${process.platform}-${process.arch}`;

export const HOW_TO_INSTALL = `install ${PLATFORM_PACKAGE}, or put the binary on PATH, from the release's archive or by \`cargo install\``;

export function packagedProgram(): string | undefined {
  try {
    return createRequire(import.meta.url).resolve(`${PLATFORM_PACKAGE}/toolstamp`);
  } catch {
    return undefined;
  }
}
