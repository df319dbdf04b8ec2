// Reads a JSON Schema for a person: what a value may be, and which members it has.

/** @import { Schema } from "./types.js" */
/** @typedef {Record<string, Schema>} Definitions */

/** A schema may refer to itself, so it is followed only this far. */
const DEEPEST = 4;

/**
 * `schema` with its reference and its `allOf` merged into it.
 * @param {Schema} schema
 * @param {Definitions} definitions
 * @returns {Schema}
 */
export function resolved(schema, definitions, depth = 0) {
  const { $ref, allOf = [], ...own } = schema;
  if (depth === DEEPEST) return own;
  const target = $ref && definitions[$ref.slice($ref.lastIndexOf("/") + 1)];
  const parts = [...(target ? [target] : []), ...allOf].map((part) => resolved(part, definitions, depth + 1));
  const all = [...parts, own];
  const properties = Object.fromEntries(all.flatMap((part) => Object.entries(part.properties ?? {})));
  const required = all.flatMap((part) => part.required ?? []);
  return { ...all.reduce((merged, part) => ({ ...merged, ...part })), properties, required };
}

/**
 * The forms that a value may take, none of which is a union.
 * @param {Schema} schema
 * @param {Definitions} definitions
 * @returns {Schema[]}
 */
export function formsOf(schema, definitions, depth = 0) {
  const { oneOf, anyOf, ...shared } = resolved(schema, definitions);
  const branches = oneOf ?? anyOf;
  if (!branches || depth === DEEPEST) return [shared];
  return branches.flatMap((branch) => formsOf({ allOf: [shared, branch] }, definitions, depth + 1));
}

/** @param {Schema} form */
export const choicesOf = (form) => form.enum ?? ("const" in form ? [form.const] : []);

/** @param {Schema} form The JSON types that it names, or else implies. */
function kindsOf(form) {
  if (form.type) return [form.type].flat();
  if (form.items) return ["array"];
  if (Object.keys(form.properties ?? {}).length) return ["object"];
  return choicesOf(form).map((choice) => (choice === null ? "null" : typeof choice));
}

/**
 * A type such as `string | integer[]`.
 * @param {Schema} schema
 * @param {Definitions} definitions
 * @returns {string}
 */
export function typeOf(schema, definitions, depth = 0) {
  /** @type {(kind: string, form: Schema) => string} */
  function named(kind, { items }) {
    if (kind !== "array" || !items || depth === DEEPEST) return kind;
    const item = typeOf(items, definitions, depth + 1);
    return item.includes("|") ? `(${item})[]` : `${item}[]`;
  }
  const names = formsOf(schema, definitions).flatMap((form) => {
    const kinds = kindsOf(form);
    return kinds.length ? kinds.map((kind) => named(kind, form)) : ["any"];
  });
  return [...new Set(names)].join(" | ");
}

/**
 * The members that any of `forms` has. One is required only if every form with members requires it.
 * @param {Schema[]} forms
 */
export function membersOf(forms) {
  const objects = forms.filter(({ properties = {} }) => Object.keys(properties).length);
  const names = new Set(objects.flatMap(({ properties = {} }) => Object.keys(properties)));
  return [...names].map((name) => {
    const variants = new Set(
      objects.flatMap(({ properties = {} }) => (Object.hasOwn(properties, name) ? [properties[name]] : [])),
    );
    /** @type {Schema} */
    const schema = { anyOf: [...variants] };
    return { name, schema, isRequired: objects.every(({ required }) => required?.includes(name)) };
  });
}
