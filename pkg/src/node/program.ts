// Where the native binary is, when npm has installed it.

/** The optional package that holds the binary for this platform. */
export const PLATFORM_PACKAGE = `@toolstamp/${process.platform}-${process.arch}`;

export const HOW_TO_INSTALL = `install ${PLATFORM_PACKAGE}, or put the binary on PATH, from the release's archive or by \`cargo install\``;

export function packagedProgram(): string | undefined {
  // A bundler would try to follow an imported `createRequire`, and leaves CommonJS no `import.meta`.
  const { createRequire } = process.getBuiltinModule("node:module");
  try {
    return createRequire(import.meta.url ?? `${process.cwd()}/`).resolve(
      `${PLATFORM_PACKAGE}/toolstamp`,
    );
  } catch {
    return undefined;
  }
}
