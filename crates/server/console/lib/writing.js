// Knows when a person believes that they are writing in a field. That lasts until they leave it themselves,
// even if the page has taken the field or the focus away meanwhile.

const FIELDS = "input:not([type=checkbox], [type=radio]), textarea";

/** @type {Element | null} */
let field = null;

export const isWriting = () => field !== null;

function noteField() {
  if (document.activeElement?.matches(FIELDS)) field = document.activeElement;
}

/** @param {KeyboardEvent} event */
function leavesField({ key, target, isComposing }) {
  if (isComposing) return false;
  if (key === "Enter") return target === field && target instanceof HTMLInputElement && target.form !== null;
  if (key === "Escape") return target !== field || Boolean(field?.closest("dialog"));
  return key === "Tab";
}

/** @param {KeyboardEvent} event Text for a field that has gone must not press whatever has the focus now. */
function isStray({ key, ctrlKey, metaKey }) {
  const isText = (key.length === 1 || key === "Enter") && !ctrlKey && !metaKey;
  return isText && field?.getClientRects().length === 0;
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  noteField();
  if (leavesField(event)) field = null;
  else if (isStray(event)) event.preventDefault();
}

export function watchWriting() {
  addEventListener("focusin", noteField, { capture: true });
  addEventListener("mousedown", () => (field = null), { capture: true });
  // A click may leave the focus where it was.
  addEventListener("mouseup", noteField, { capture: true });
  addEventListener("keydown", onKey, { capture: true });
}
