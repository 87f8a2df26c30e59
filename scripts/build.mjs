// Builds the npm package into pkg/dist and www/dist. With --quick the wasm is not optimised: it
// builds in seconds, and is far larger and slower.

import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";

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

const wasm = compileWasm();
for (const folder of [GENERATED, "pkg/dist"]) rmSync(folder, { recursive: true, force: true });
run("cargo", ["run", "--quiet", "--locked", "-p", "xtask", "--", "bindings", wasm, GENERATED]);
run("cargo", ["run", "--quiet", "--locked", "-p", "xtask", "--", "schemas", "schemas"]);
const agents = readFileSync("disk/coding-agents.json", "utf8");
writeFileSync(`${GENERATED}/coding-agents.ts`, `export default ${agents}`);
run("node_modules/.bin/tsc", ["-p", "pkg"]);
for (const file of ["verifier.js", "verifier.d.ts"]) {
  cpSync(`${GENERATED}/${file}`, `pkg/dist/generated/${file}`);
}
const [bound, shipped] = [`${GENERATED}/verifier_bg.wasm`, "pkg/dist/toolstamp.wasm"];
// An engine compiles a function at its first call, so rare code is best left out of it. Functions
// with like names compress well side by side.
const passes = ["-Oz", "--one-caller-inline-max-function-size=30", "--reorder-functions-by-name"];
const shrink = [...passes, "--strip-debug", "--strip-producers", bound, "-o", shipped];
if (QUICK) cpSync(bound, shipped);
else run("node_modules/.bin/wasm-opt", shrink);
run(process.execPath, ["www/build.mjs"]);

function compileWasm() {
  // In Cargo.toml, this crate type would cost every native build a link, and this one its LTO.
  const crate = ["-p", "toolstamp-verifier", "--crate-type", "cdylib"];
  const env = { ...process.env, PATH: pathWithWasmRust() };
  const build = ["--locked", ...crate, "--target", TARGET, "--profile", QUICK ? "dev" : "wasm"];
  // SHA-2 and the byte searches have code for these instructions.
  const simd = ["--config", `target.${TARGET}.rustflags=["-Ctarget-feature=+simd128"]`];
  run("cargo", ["rustc", ...build, ...simd, "--", `-Clink-arg=-zstack-size=${STACK_BYTES}`], env);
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
