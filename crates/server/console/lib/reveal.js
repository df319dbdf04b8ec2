// Shows characters that would otherwise hide or reorder text, so that what a person reads is what is sent.

// The selector that gives an emoji its colour is let through, since it hides nothing.
const HIDDEN =
  /((?!(?<=\p{Extended_Pictographic})\uFE0F)[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u200A\u2800])/u;

const SHORT = new Map([
  ["\n", "\\n"],
  ["\r", "\\r"],
  ["\t", "\\t"],
]);

/** @param {string} character */
function mark(character) {
  const hex = Number(character.codePointAt(0)).toString(16).toUpperCase().padStart(4, "0");
  const element = document.createElement("span");
  element.className = "escape";
  element.textContent = SHORT.get(character) ?? (hex.length > 4 ? `\\u{${hex}}` : `\\u${hex}`);
  return element;
}

/**
 * The text in pieces, with a marked escape for each hidden character.
 * @param {string} text
 */
export const reveal = (text) => text.split(HIDDEN).map((piece, index) => (index % 2 ? mark(piece) : piece));
