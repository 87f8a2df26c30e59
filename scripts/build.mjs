// Builds the npm package into pkg/dist and www/dist. With --quick the wasm is not optimised: it
// builds in seconds, and is far larger and slower.

import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import {
  cpSync,
  existsSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { delimiter, dirname, join, resolve } from "node:path";
import { cacheName, checkBindings, linkArguments, PARTS, packedModule } from "./wasm-parts.mjs";

const TARGET = "wasm32-unknown-unknown";
const CONDA_RUST = ["rust=1.96.0", `rust-std-${TARGET}=1.96.0`];
// Checking a schema at the deepest legal nesting takes a little over the default of 1 MiB.
const STACK_BYTES = 8 << 20;
const GENERATED = "pkg/src/generated";
const QUICK = process.argv.includes("--quick");

process.chdir(join(import.meta.dirname, ".."));
if (!succeeds("cargo", "--version")) {
  fail("building from source needs Rust 1.95 or later; install it from https://rustup.rs");
}
const targetDir = resolve(process.env.CARGO_TARGET_DIR ?? "target");

const rustEnv = { ...process.env, PATH: pathWithWasmRust() };
const wasm = compileWasm();
const work = join(dirname(wasm), "parts");
for (const folder of [GENERATED, "pkg/dist"]) rmSync(folder, { recursive: true, force: true });
xtask("bindings", wasm, GENERATED);
xtask("schemas", "schemas");
const agents = readFileSync("disk/coding-agents.json", "utf8");
writeFileSync(`${GENERATED}/coding-agents.ts`, `export default ${agents}`);
for (const { name, glue } of PARTS) {
  for (const type of glue === "verifier" ? [] : ["js", "d.ts"]) {
    cpSync(`${GENERATED}/verifier.${type}`, `${GENERATED}/${glue}.${type}`);
  }
  writeFileSync(
    `${GENERATED}/${name}.packed.d.ts`,
    "declare const base64: string;\nexport default base64;\n",
  );
}
run("node_modules/.bin/tsc", ["-p", "pkg"]);
cpSync(GENERATED, "pkg/dist/generated", {
  recursive: true,
  filter: (path) => !/_bg\.|(?<!\.d)\.ts$/.test(path),
});
await Promise.all(PARTS.map(ship));
run(process.execPath, ["www/build.mjs"]);

async function ship(part) {
  const folder = join(work, part.name);
  let bound = `${GENERATED}/verifier_bg.wasm`;
  mkdirSync(folder, { recursive: true });
  if (part.keeps) {
    const [linked, archive] = [
      join(folder, "linked.wasm"),
      join(dirname(wasm), "libtoolstamp_verifier.a"),
    ];
    const strip = QUICK ? ["--strip-debug"] : [];
    run(linker(), [...linkArguments(part, wasm, archive, STACK_BYTES), ...strip, "-o", linked]);
    xtask("bindings", linked, folder);
    checkBindings(folder, GENERATED);
    bound = join(folder, "verifier_bg.wasm");
  }
  const bytes = readFileSync(QUICK ? bound : await shrunk(bound, folder));
  if (part.file) writeFileSync(`pkg/dist/${part.file}`, bytes);
  writeFileSync(`pkg/dist/generated/${part.name}.packed.js`, packedModule(part, bytes, QUICK));
}

/** This takes longer than all else when the Rust is unchanged, so its result is kept. */
async function shrunk(bound, folder) {
  // An engine compiles a function at its first call, so rare code is best left out of it. Functions
  // with like names compress well side by side.
  const passes = ["-Oz", "--one-caller-inline-max-function-size=30", "--reorder-functions-by-name"];
  const options = [...passes, "--strip-debug", "--strip-producers"];
  const name = cacheName(bound, ...options, readFileSync("node_modules/binaryen/package.json"));
  const [cache, fresh] = [join(folder, "shrunk"), join(folder, "shrunk.wasm")];
  if (!existsSync(join(cache, name))) {
    const child = spawn("node_modules/.bin/wasm-opt", [...options, bound, "-o", fresh], {
      stdio: ["ignore", 2, 2],
    });
    if ((await once(child, "exit"))[0] !== 0) fail("wasm-opt failed");
    rmSync(cache, { recursive: true, force: true });
    mkdirSync(cache);
    renameSync(fresh, join(cache, name));
  }
  return join(cache, name);
}

function xtask(...args) {
  run("cargo", ["run", "--quiet", "--locked", "-p", "xtask", "--", ...args]);
}

/** The one that rustc uses, which lies beside the libraries for its own machine. */
function linker() {
  const libraries = execFileSync("rustc", ["--print", "target-libdir"], { env: rustEnv });
  const own = join(libraries.toString().trim(), "../bin/rust-lld");
  return existsSync(own) ? own : "rust-lld";
}

function compileWasm() {
  // In Cargo.toml, this crate type would cost every native build a link, and this one its LTO.
  const crate = ["-p", "toolstamp-verifier", "--crate-type", "cdylib,staticlib"];
  const build = ["--locked", ...crate, "--target", TARGET, "--profile", QUICK ? "dev" : "wasm"];
  // SHA-2 and the byte searches have code for these instructions.
  const simd = ["--config", `target.${TARGET}.rustflags=["-Ctarget-feature=+simd128"]`];
  run(
    "cargo",
    ["rustc", ...build, ...simd, "--", `-Clink-arg=-zstack-size=${STACK_BYTES}`],
    rustEnv,
  );
  return join(targetDir, TARGET, QUICK ? "debug" : "wasm", "toolstamp_verifier.wasm");
}

/** A PATH whose Rust has the wasm standard library: as installed, by rustup, or from conda-forge. */
function pathWithWasmRust() {
  const libraries = execFileSync("rustc", ["--print", "target-libdir", "--target", TARGET]);
  if (existsSync(libraries.toString().trim())) return process.env.PATH;
  const prefix = join(targetDir, "tools/rust");
  if (!existsSync(join(prefix, "lib/rustlib", TARGET))) {
    if (succeeds("rustup", "target", "add", TARGET)) return process.env.PATH;
    const conda = ["micromamba", "mamba", "conda"].find((name) => succeeds(name, "--version"));
    if (!conda) fail(`Rust lacks its ${TARGET} target; run \`rustup target add ${TARGET}\``);
    run(conda, ["create", "--quiet", "--yes", "-p", prefix, "-c", "conda-forge", ...CONDA_RUST]);
  }
  return join(prefix, "bin") + delimiter + process.env.PATH;
}

function succeeds(program, ...args) {
  return spawnSync(program, args, { stdio: "ignore" }).status === 0;
}

/** Output goes to standard error, because `npm pack` prints its result on standard output. */
function run(program, args, env = process.env) {
  const { status, error } = spawnSync(program, args, { env, stdio: ["ignore", 2, 2] });
  if (status !== 0) fail(error?.message ?? `\`${program} ${args.join(" ")}\` failed`);
}

function fail(message) {
  console.error(`error: ${message}`);
  process.exit(1);
}
