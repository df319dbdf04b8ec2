// JSON in which the numbers of agents and upstreams keep every digit.

/** @type {JSON & { rawJSON?: (text: string) => object, isRawJSON?: (value: unknown) => boolean }} */
const Json = JSON;

/** An older browser rounds long numbers, and its user must be told. */
export const keepsDigits = Boolean(Json.rawJSON);

/** What is under these keys is only ever shown, never reckoned with. */
const VERBATIM = new Set([
  "arguments",
  "request",
  "result",
  "data",
  "repairs",
  "parameters",
  "same",
  "input_schema",
  "inputSchema",
  "returns",
]);

/**
 * @param {unknown} value
 * @returns {value is { rawJSON: string }} Whether it is a number that is kept as its digits.
 */
export const isDigits = (value) => Json.isRawJSON?.(value) ?? false;

/**
 * @param {unknown} value
 * @returns {value is object} Whether it is a list or an object.
 */
export const hasMembers = (value) => typeof value === "object" && value !== null && !isDigits(value);

/**
 * @param {string} _key
 * @param {unknown} value
 * @param {{ source: string }} [context]
 */
function keepDigits(_key, value, context) {
  const wouldChange = typeof value === "number" && context && context.source !== String(value);
  return wouldChange && Json.rawJSON ? Json.rawJSON(context.source) : value;
}

/**
 * Turns the gateway's own figures, such as a rate of `1.0`, back into numbers.
 * @param {unknown} value
 * @returns {unknown}
 */
function withFigures(value) {
  if (isDigits(value)) return Number(value.rawJSON);
  if (Array.isArray(value)) return value.map(withFigures);
  if (!hasMembers(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, member]) => [key, VERBATIM.has(key) ? member : withFigures(member)]),
  );
}

/**
 * @param {string} text An answer of the gateway.
 * @returns {any}
 */
export const parseAnswer = (text) => withFigures(JSON.parse(text, keepDigits));

/** @param {string} text */
export function isObjectText(text) {
  try {
    const value = JSON.parse(text);
    return hasMembers(value) && !Array.isArray(value);
  } catch {
    return false;
  }
}

/**
 * A JSON object whose `typed` members go in as they were typed, without being read and written again.
 * @param {Record<string, string>} texts
 * @param {Record<string, string>} typed Each has passed `isObjectText`.
 */
export function splice(texts, typed) {
  const members = [
    ...Object.entries(texts).map(([key, text]) => `"${key}":${JSON.stringify(text)}`),
    ...Object.entries(typed).map(([key, json]) => `"${key}":${json}`),
  ];
  return `{${members.join(",")}}`;
}
