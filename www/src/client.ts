// Starts the worker and calls its methods.

import { answer, type Reading } from "./files.js";
import type { Methods } from "./worker/main.js";

declare const WORKER_SOURCE: string;
declare const PACKED_WASM: string;
declare const PACKED_SAMPLE: string;

type Result<Name extends keyof Methods> = Awaited<ReturnType<Methods[Name]>>;

interface Reply {
  id: number;
  result?: unknown;
  error?: string;
  progress?: number;
  reading?: Reading;
}

const worker = new Worker(
  URL.createObjectURL(new Blob([WORKER_SOURCE], { type: "text/javascript" })),
);
const waiting = new Map<number, (reply: Reply) => void>();
let lastId = 0;

worker.addEventListener("message", ({ data }: MessageEvent<Reply>) => {
  if (data.reading) void answer(data.reading);
  else waiting.get(data.id)?.(data);
});
const started = unpack(PACKED_WASM).then((wasm) => send("start", [wasm]));

export async function ask<Name extends keyof Methods>(
  method: Name,
  ...args: Parameters<Methods[Name]>
): Promise<Result<Name>> {
  await started;
  return (await send(method, args)) as Result<Name>;
}

export function onProgress(show: (fraction: number) => void): void {
  worker.addEventListener("message", ({ data }: MessageEvent<Reply>) => {
    if (data.progress !== undefined) show(data.progress);
  });
}

export async function sampleLog(): Promise<File> {
  return new File([await unpack(PACKED_SAMPLE)], "sample-evidence.jsonl");
}

function send(method: keyof Methods, args: unknown[]): Promise<unknown> {
  const id = ++lastId;
  worker.postMessage({ id, method, args });
  return new Promise((resolve, reject) => {
    waiting.set(id, ({ result, error }) => {
      waiting.delete(id);
      if (error === undefined) resolve(result);
      else reject(new Error(error));
    });
  });
}

function unpack(base64: string): Promise<ArrayBuffer> {
  const gzip = new Blob([Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0))]);
  return new Response(gzip.stream().pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
}
