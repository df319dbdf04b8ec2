// JSON in which long integers keep their digits: an id that is rounded names another record.

/** Writes a `bigint` as a number, and refuses what `JSON.stringify` would turn into null. */
export function writeJson(value: unknown): string {
  const marker = crypto.randomUUID();
  const text = JSON.stringify(value, (field, member: unknown) => {
    if (typeof member === "number" && !Number.isFinite(member)) {
      throw new TypeError(`\`${field}\` is ${member}, which JSON cannot hold.`);
    }
    return typeof member === "bigint" ? marker + member.toString() : member;
  });
  return text.includes(marker) ? text.replace(new RegExp(`"${marker}(-?\\d+)"`, "g"), "$1") : text;
}

/** Reads an integer that a `number` cannot hold as a string, which unlike a `bigint` can be handed to a model. */
export function readJson(text: string): unknown {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  let isInString = false;
  const quoted = text.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') isInString = !isInString;
    const isTooLong = !isInString && /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));
    return isTooLong ? `"${token}"` : token;
  });
  return JSON.parse(quoted);
}
