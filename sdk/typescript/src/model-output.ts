// What a model is shown of a result.

import * as ai from "ai";

import type { ActionResult } from "./results.js";

type ModelOutput = Awaited<ReturnType<NonNullable<ai.Tool["toModelOutput"]>>>;

interface Image {
  data: string;
  mediaType: string;
}

/** Fields that cost tokens and tell a model nothing. */
const BOOKKEEPING = ["trace_id", "cost_ms", "tool"];

/** The result without anything with which a model could approve its own call. */
export function forModel(result: ActionResult): ActionResult {
  const shown = { ...result };
  delete shown.arguments;
  if (result.approval) {
    const { summary, url, expires_at } = result.approval;
    shown.approval = { summary, url, expires_at };
  }
  return shown;
}

export function toModelOutput(result: ActionResult): ModelOutput {
  if (result.status === "pending") {
    const state = result.approval
      ? "Nothing has been sent: the call waits for a person's approval. Tell the user."
      : "The call has not ended yet.";
    return { type: "json", value: brief({ ...result, suggestion: `${state} Do not repeat it; get_call follows it.` }) };
  }
  if (result.status !== "success") return { type: "error-json", value: brief(result) };

  const { images, rest } = withoutImages(result);
  if (images.length === 0) return { type: "json", value: brief(result) };
  const text = { type: "text", text: JSON.stringify(brief(rest)) } as const;
  return { type: "content", value: [text, ...images.map(imagePart)] };
}

/** Version 6 of the SDK knows only `image-data`, of which 7 warns. `uploadFile` came with 7. */
function imagePart({ data, mediaType }: Image) {
  if (Object.hasOwn(ai, "uploadFile")) return { type: "file", data: { type: "data", data }, mediaType } as const;
  return { type: "image-data", data, mediaType } as const;
}

/** As base64 text, an image would fill the context and show nothing. */
function withoutImages(result: ActionResult): { images: Image[]; rest: object } {
  if (result.media_type?.startsWith("image/")) {
    return { images: [{ data: String(result.data), mediaType: result.media_type }], rest: { ...result, data: null } };
  }
  const blocks = result.content ?? [];
  return {
    images: blocks
      .filter((block) => block.type === "image")
      .map((block) => ({ data: String(block.data), mediaType: String(block.mimeType) })),
    rest: { ...result, content: blocks.filter((block) => block.type !== "image") },
  };
}

function brief(result: object): ai.JSONValue {
  const isBlank = (value: unknown) => value === null || value === false || (Array.isArray(value) && value.length === 0);
  // An empty list or `false` from the upstream is an answer.
  const saysSomething = ([field, value]: [string, unknown]) =>
    field === "data" ? value !== null : !BOOKKEEPING.includes(field) && !isBlank(value);
  return Object.fromEntries(Object.entries(result).filter(saysSomething));
}
