/** A module hook that gives version 6 to whoever imports `ai`. */
export const resolve = (specifier, context, next) => next(specifier.replace(/^ai(?=\/|$)/, "ai-6"), context);
