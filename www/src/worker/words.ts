// Words that both the page and the worker use.

import type { Verdict } from "toolstamp";

export const VERDICTS: Record<Verdict, string> = {
  allow: "Allowed",
  approval_required: "Needs approval",
  deny: "Denied",
};

export const CHANGED_ON_DISK =
  "it has changed on disk since you gave it, or cannot be read; give it again";

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
