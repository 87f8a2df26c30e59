// Starts the parts of the wasm, each when it is first needed: to canonicalize, to verify, to gate and
// to audit. Each holds the one before, and has an instance of its own.
//
// Importing does nothing: a top-level await would make a worker miss its first messages and keep
// CommonJS from requiring the package.

/** The contents of one of the package's wasm files, or a module compiled from them. */
export type WasmSource = Parameters<typeof WebAssembly.compile>[0] | WebAssembly.Module;

/** Gives one copy of the generated bindings its instance. */
type Init = (source: { module: WebAssembly.Module }) => unknown;

/** The same, off the main thread. Browsers insist on that for a large module. */
type InitAsync = (source: { module_or_path: WebAssembly.Module }) => Promise<unknown>;

const given: WebAssembly.Module[] = [];
const started = new Set<Init>();
let arriving: Promise<unknown> = Promise.resolve();

/**
 * The package holds its wasm and loads it by itself. Call this first, with a module, where code
 * may not compile wasm, as in Cloudflare Workers. Whatever that module can do then uses it.
 */
export async function loadWasm(source?: WasmSource): Promise<void> {
  const loading = source && take(source);
  arriving = Promise.allSettled([arriving, loading]);
  await loading;
}

/** Starts the smallest part, for a function that cannot wait. */
export function startNow(initSync: Init, packed: string): void {
  if (started.has(initSync)) return;
  initSync({ module: given[0] ?? new WebAssembly.Module(decoded(packed)) });
  started.add(initSync);
}

/** Starts the part that has the function `needed`. */
export async function start(
  [initSync, initAsync]: [Init, InitAsync],
  needed: string,
  packed: () => Promise<{ default: string }>,
): Promise<void> {
  if (started.has(initSync)) return;
  const unpacked = async () =>
    WebAssembly.compile(await inflated(decoded((await packed()).default)));
  const starting = arriving.then(async () => {
    if (started.has(initSync)) return;
    const module = given.find((one) => has(one, needed)) ?? (await unpacked());
    // In Node, the asynchronous way would load all of `fetch`, only to learn that this is no URL.
    await (builtIn() ? initSync({ module }) : initAsync({ module_or_path: module }));
    started.add(initSync);
  });
  arriving = starting.catch(() => {});
  await starting.catch((cause: unknown) => {
    const advice =
      "where code may not compile wasm, pass toolstamp/toolstamp.wasm to loadWasm() first";
    throw new Error(`cannot load Toolstamp's wasm (${cause}); ${advice}`, { cause });
  });
}

async function take(source: WasmSource): Promise<void> {
  try {
    const module =
      source instanceof WebAssembly.Module ? source : await WebAssembly.compile(source);
    if (!has(module, "canonicalize")) throw new Error("it is another program's");
    given.push(module);
  } catch (cause) {
    throw new Error(`cannot load toolstamp.wasm (${cause}); pass that file's contents`, { cause });
  }
}

function has(module: WebAssembly.Module, needed: string): boolean {
  return WebAssembly.Module.exports(module).some(({ name }) => name === needed);
}

/** Unlike an import, this is invisible to a bundler that builds for the browser. */
function builtIn() {
  return globalThis.process?.getBuiltinModule as NodeJS.Process["getBuiltinModule"] | undefined;
}

function decoded(base64: string): Uint8Array<ArrayBuffer> {
  const node = builtIn()?.("node:buffer");
  if (node) return node.Buffer.from(base64, "base64");
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

async function inflated(bytes: Uint8Array<ArrayBuffer>): Promise<BufferSource> {
  // In Node, a `Response` would load all of `fetch`.
  const zlib = builtIn()?.("node:zlib");
  if (zlib) return zlib.inflateRawSync(bytes, { chunkSize: 1 << 21 }) as Uint8Array<ArrayBuffer>;
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate-raw"));
  return new Response(stream).arrayBuffer();
}
