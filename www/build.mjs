// Builds the viewer into one file, with the worker, the wasm module and the sample log inside.

import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { buildSync } from "esbuild";

process.chdir(import.meta.dirname);

const packed = (path) => JSON.stringify(gzipSync(readFileSync(path)).toString("base64"));
const hash = (text) => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;

function bundle(entry, define = {}) {
  const options = { entryPoints: [entry], bundle: true, minify: true, write: false, define };
  // The worker is handed the whole wasm module, so it needs none of the package's copies.
  const external = ["*/audit.packed.js", "*/gate.packed.js", "*/verify.packed.js"];
  const absWorkingDir = import.meta.dirname;
  return buildSync({ ...options, format: "iife", external, absWorkingDir }).outputFiles[0].text;
}

const style = bundle("src/style.css");
const script = bundle("src/main.ts", {
  WORKER_SOURCE: JSON.stringify(bundle("src/worker/main.ts")),
  PACKED_WASM: packed("../pkg/dist/toolstamp.wasm"),
  PACKED_SAMPLE: packed("sample/evidence.jsonl"),
});
const policy = [
  "default-src 'none'",
  `script-src ${hash(script)} 'wasm-unsafe-eval'`,
  `style-src ${hash(style)}`,
  "worker-src blob:",
  "img-src data:",
  "base-uri 'none'",
  "form-action 'none'",
].join("; ");

const parts = { policy, style: `<style>${style}</style>`, script: `<script>${script}</script>` };
const page = readFileSync("src/index.html", "utf8").replace(/\{\{(\w+)\}\}/g, (_, at) => parts[at]);
mkdirSync("dist", { recursive: true });
writeFileSync("dist/viewer.html", page);
