// Waiting for the person at the client.

import type { Question } from "../generated/types.js";
import { messageOf } from "../json.js";

/** `true` allows the one call and `false` refuses it. Anything else leaves it unanswered. */
export type Ask = (
  question: Question,
  context: { signal: AbortSignal | undefined },
) => boolean | undefined | Promise<boolean | undefined>;

/** The answer, unless the caller gives up first or the callback fails. */
export async function answerOf(
  ask: Ask | undefined,
  question: Question,
  signal: AbortSignal | undefined,
): Promise<boolean | undefined> {
  if (signal?.aborted) return undefined;
  const listening = new AbortController();
  const givenUp = new Promise((resolve) => {
    signal?.addEventListener("abort", resolve, { signal: listening.signal });
  });
  try {
    const answer = await Promise.race([ask?.(question, { signal }), givenUp]);
    return typeof answer === "boolean" ? answer : undefined;
  } catch (error) {
    process.emitWarning(`the ask callback failed: ${messageOf(error)}`, "Toolstamp");
    return undefined;
  } finally {
    listening.abort();
  }
}
