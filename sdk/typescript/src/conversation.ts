// The session and the user's own words, from the AI SDK's messages.
//
// The gateway may release a call because a value stands in these words. So only what is known to be the user's text is
// taken, and a kind of message or part that is unknown here is left out.

import type { ModelMessage } from "ai";

const MOST_CHARACTERS = 16_000;
const BETWEEN_TURNS = "\n\n";

/** A conversation's id, and the messages to read in place of those that the SDK gives a tool. */
export interface Conversation {
  id: string;
  /** The list is not copied, so what is appended to it goes with later calls. */
  messages?: readonly ModelMessage[];
}

/** The option `conversation`, checked and in its long form. */
export function readConversation(option: string | Conversation): Conversation {
  const { id, messages, ...others } = typeof option === "string" ? { id: option } : { ...option };
  // A misspelt `messages` is refused, since the SDK's own would be read in their place.
  if (typeof id !== "string" || Object.keys(others).length > 0) {
    throw new TypeError("`conversation` must be an id, which is a string, or `{ id, messages }`.");
  }
  // The id must be the same session in a header as in a body.
  if (id === "" || id !== id.trim() || /[\p{Cc}\p{Cs}]/u.test(id)) {
    throw new TypeError("A conversation's id must be printable, not empty, and without a space at either end.");
  }
  if (messages !== undefined) turnsIn(messages);
  return { id, messages };
}

/** The user's turns that fit, newest first, because the check of relevance reads the beginning. */
export function wordsIn(messages: readonly ModelMessage[]): string | undefined {
  const [newest, ...older] = turnsIn(messages).reverse();
  if (newest === undefined) return undefined;
  let length = lengthOf(newest);
  if (length > MOST_CHARACTERS) return cut(newest);
  const kept = [newest];
  for (const turn of older) {
    length += BETWEEN_TURNS.length + lengthOf(turn);
    if (length > MOST_CHARACTERS) break;
    kept.push(turn);
  }
  return kept.join(BETWEEN_TURNS);
}

/** The beginning of a long turn, up to a white space, because half of an address is another address. */
function cut(turn: string): string | undefined {
  const head = Array.from(turn).slice(0, MOST_CHARACTERS + 1);
  const end = head.map((character) => /\s/.test(character)).lastIndexOf(true);
  return end < 0 ? undefined : head.slice(0, end).join("").trimEnd();
}

function lengthOf(text: string): number {
  return Array.from(text).length;
}

function turnsIn(messages: unknown): string[] {
  if (!Array.isArray(messages)) throw new TypeError("A conversation's `messages` must be an array.");
  return messages.map(turnIn).filter((turn) => turn !== "");
}

/** What the user wrote in a message, which is nothing if it is someone else's. */
function turnIn(message: unknown): string {
  const { role, content, summary } = membersOf(message);
  if (typeof role !== "string") throw new TypeError("Each of a conversation's messages needs a `role`.");
  // The SDK gives a model's summary of earlier turns the user's role, and this mark.
  if (role !== "user" || summary) return "";
  const parts = typeof content === "string" ? [{ type: "text", text: content }] : content;
  if (!Array.isArray(parts)) {
    throw new TypeError("A user message's `content` must be a string or an array; see `convertToModelMessages`.");
  }
  const text = parts.map(textIn).filter(Boolean).join("\n").trim();
  // Half of a surrogate pair is replaced, since it would spoil every later request of the conversation.
  return text.replace(/\p{Cs}/gu, "\ufffd");
}

function textIn(part: unknown): string {
  const { type, text } = membersOf(part);
  if (type !== "text") return "";
  if (typeof text !== "string") throw new TypeError("The `text` of a user message's part must be a string.");
  return text;
}

function membersOf(value: unknown): Record<string, unknown> {
  return (value ?? {}) as Record<string, unknown>;
}
