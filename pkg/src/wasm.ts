// Loads the one wasm instance. Importing does nothing: a top-level await would make a worker miss
// its first messages and keep CommonJS from requiring the package.

import instantiate from "./generated/verifier.js";

/** The contents of `toolstamp/toolstamp.wasm`, or a module compiled from them. */
export type WasmSource = Parameters<typeof WebAssembly.compile>[0] | WebAssembly.Module;

let loading: Promise<unknown> | undefined;

/**
 * Every asynchronous function of the package calls this for you. Call it first, with a `source`,
 * only where the wasm file cannot lie beside the code, as in a one-file bundle.
 */
export async function loadWasm(source?: WasmSource): Promise<void> {
  loading ??= instantiate({ module_or_path: source ?? shippedFile() }).catch((cause: unknown) => {
    loading = undefined;
    const advice = "if a bundler left it behind, pass its contents to loadWasm() first";
    throw new Error(`cannot load toolstamp.wasm (${cause}); ${advice}`, { cause });
  });
  await loading;
}

async function shippedFile(): Promise<WasmSource> {
  const url = new URL("./toolstamp.wasm", import.meta.url);
  // Unlike an import, this is invisible to a bundler that builds for the browser.
  const fs = globalThis.process?.getBuiltinModule?.("node:fs");
  if (fs && url.protocol === "file:") return fs.readFileSync(url);
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url} gave status ${response.status}`);
  return response.arrayBuffer();
}
