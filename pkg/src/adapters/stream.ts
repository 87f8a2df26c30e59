// Passes on what a tool yields while its call stays open, so that the outcome follows the work.

import { AsyncResource } from "node:async_hooks";

interface Opened {
  iterator: AsyncIterator<unknown>;
  next(): Promise<IteratorResult<unknown>>;
}

export function isStream(output: unknown): output is AsyncIterable<unknown> {
  return output instanceof Object && Symbol.asyncIterator in output;
}

/**
 * `start` runs the call, and gives the tool's output to `use`, which settles when that is used up.
 * Returns what the tool's generator returns, or its output if that is no stream.
 */
export async function* relay(
  start: (use: (output: unknown) => Promise<unknown>) => Promise<unknown>,
): AsyncGenerator<unknown, unknown> {
  const [opened, ended] = [deferred<Opened>(), deferred<unknown>()];
  const running = start(async (output) => {
    if (!isStream(output)) return output;
    const iterator = output[Symbol.asyncIterator]();
    // The generator's body runs in the context of whoever asks it for more.
    opened.resolve({ iterator, next: AsyncResource.bind(() => iterator.next()) });
    return ended.promise;
  });
  const first = await Promise.race([opened.promise, running.then((output) => ({ output }))]);
  if ("output" in first) return first.output;
  let [last, isDone]: [unknown, boolean] = [undefined, false];
  try {
    for (;;) {
      const step = await first.next();
      if (step.done) {
        isDone = true;
        ended.resolve(step.value ?? last);
        return step.value;
      }
      last = step.value;
      yield last;
    }
  } finally {
    if (!isDone) {
      ended.reject(new Error("the tool's stream did not end"));
      await first.iterator.return?.();
    }
    await running.catch(() => {});
  }
}

function deferred<T>() {
  let settle = { resolve: (_: T) => {}, reject: (_: unknown) => {} };
  const promise = new Promise<T>((resolve, reject) => {
    settle = { resolve, reject };
  });
  return { promise, ...settle };
}
