// JSON in which an integer beyond 2^53 is a BigInt, so that a 64-bit id keeps every digit. Node 20
// has no `JSON.rawJSON`, so each such integer passes through the built-in functions as a string
// that starts with a mark which no input can know.

type Replacer = (this: Record<string, unknown>, key: string, value: unknown) => unknown;

function newMark(): string {
  return `bigint${crypto.getRandomValues(new BigUint64Array(2)).join("x")}:`;
}

/** Like `JSON.parse`, for valid JSON. */
export function parseExact<T = unknown>(text: string): T {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  const mark = newMark();
  let inString = false;
  const marked = text.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') inString = !inString;
    const isWide = !inString && /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));
    return isWide ? `"${mark}${token}"` : token;
  });
  return JSON.parse(marked, (_, value: unknown) =>
    typeof value === "string" && value.startsWith(mark) ? BigInt(value.slice(mark.length)) : value,
  );
}

/** Like `JSON.stringify`, but writes a BigInt as its digits. */
export function stringifyExact(value: unknown, replacer: Replacer = (_, same) => same): string {
  let mark: string | undefined;
  const text = JSON.stringify(value, function (key, converted: unknown) {
    // An application may have given BigInt a `toJSON`, which has been applied by now.
    const replaced = replacer.call(
      this,
      key,
      typeof this[key] === "bigint" ? this[key] : converted,
    );
    if (typeof replaced !== "bigint") return replaced;
    mark ??= newMark();
    return `${mark}${replaced}`;
  });
  return mark ? text.replace(new RegExp(`"${mark}(-?\\d+)"`, "g"), "$1") : text;
}
