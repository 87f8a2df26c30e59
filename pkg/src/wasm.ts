// Loads the one wasm instance. Importing does nothing: a top-level await would make a worker miss
// its first messages and keep CommonJS from requiring the package.

import instantiate, { initSync } from "./generated/verifier.js";

/** The contents of `toolstamp/toolstamp.wasm`, or a module compiled from them. */
export type WasmSource = Parameters<typeof WebAssembly.compile>[0] | WebAssembly.Module;

let loading: Promise<unknown> | undefined;
let loaded = false;

/**
 * The package calls this for you. Call it first, with a `source`, only where the wasm file cannot
 * lie beside the code, as in a one-file bundle.
 */
export async function loadWasm(source?: WasmSource): Promise<void> {
  if (loaded) return;
  loading ??= load(source);
  await loading.catch((cause: unknown) => {
    loading = undefined;
    const advice = "if a bundler left it behind, pass its contents to loadWasm() first";
    throw new Error(`cannot load toolstamp.wasm (${cause}); ${advice}`, { cause });
  });
  loaded = true;
}

/** For a function that cannot wait. In a browser this blocks, unless another has loaded it. */
export function loadWasmNow(): void {
  if (!loaded) initSync({ module: onDisk() ?? fetchedNow() });
  loaded = true;
}

async function load(source?: WasmSource): Promise<unknown> {
  // In Node, the asynchronous way would load all of `fetch`, only to learn that this is no URL.
  const local = source ? undefined : onDisk();
  if (local) return initSync({ module: local });
  return instantiate({ module_or_path: source ?? (await fetched()) });
}

function location(): URL {
  return new URL("./toolstamp.wasm", import.meta.url);
}

function onDisk(): WasmSource | undefined {
  // Unlike an import, this is invisible to a bundler that builds for the browser.
  return globalThis.process?.getBuiltinModule?.("node:fs").readFileSync(location());
}

async function fetched(): Promise<WasmSource> {
  const response = await fetch(location());
  if (!response.ok) throw new Error(`${response.url} gave status ${response.status}`);
  return response.arrayBuffer();
}

function fetchedNow(): WasmSource {
  const request = new XMLHttpRequest();
  request.open("GET", location(), false);
  // A blocking request gives only text. In this character set, each character ends in its byte.
  request.overrideMimeType("text/plain; charset=x-user-defined");
  request.send();
  return Uint8Array.from(request.responseText, (character) => character.charCodeAt(0));
}
