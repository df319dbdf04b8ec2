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

/** The most characters of base64 that a model is shown in one place. */
const SHOWN_BASE64 = 256;

/** The result without anything with which a model could approve its own call. */
export function forModel(result: ActionResult): ActionResult {
  const shown = { ...result };
  delete shown.arguments;
  if (result.approval) {
    const { summary, url, expires_at } = result.approval;
    shown.approval = { summary, url, expires_at };
  }
  return inReadingOrder(shown);
}

/** `later`, marked as a replay if `earlier` is one. A call that is fetched by its id has no such mark. */
export function keepReplay(earlier: ActionResult, later: ActionResult): ActionResult {
  if (!earlier.replayed || later.replayed) return later;
  // The gateway's own note says that the call still waits, which may no longer be so.
  let note = `Nothing was sent now for this repeat: it is the same write as call ${later.call_id}, whose result this is.`;
  if (later.note) note += ` ${later.note}`;
  return { ...later, replayed: true, first_called_at: earlier.first_called_at, note };
}

export function toModelOutput(output: ActionResult): ModelOutput {
  // The output may come from a stored conversation, and a database need not keep the order of fields.
  const result = inReadingOrder(output);
  if (result.status === "pending") {
    const state = result.approval
      ? "Nothing has been sent: the call waits for a person's approval. Tell the user."
      : "The call has not ended yet.";
    return { type: "json", value: brief({ ...result, suggestion: `${state} Do not repeat it; get_call follows it.` }) };
  }

  const { images, rest } = withoutImages(result);
  const value = brief(withoutBytes(rest));
  if (images.length === 0) return { type: result.status === "success" ? "json" : "error-json", value };
  const text = { type: "text", text: JSON.stringify(value) } as const;
  return { type: "content", value: [text, ...images.map(imagePart)] };
}

/** Puts first what a model most needs. A field that is spread over an earlier one keeps the earlier place. */
function inReadingOrder(result: ActionResult): ActionResult {
  let ordered = result;
  // The upstream's own error tells a model more than `unknown` does, and `ALREADY_DONE` comes with earlier data.
  if (result.error && (result.answered || result.error.code === "ALREADY_DONE")) {
    const { error, ...rest } = result;
    const { message, ...details } = error;
    ordered = { error: { message, ...details }, ...rest };
  }
  // An earlier call's data reads as if the work had just been done, so the words that say otherwise lead.
  return result.replayed ? { note: result.note, ...ordered } : ordered;
}

/** Version 6 of the SDK knows only `image-data`, of which 7 warns. `uploadFile` came with 7. */
function imagePart({ data, mediaType }: Image) {
  if (Object.hasOwn(ai, "uploadFile")) return { type: "file", data: { type: "data", data }, mediaType } as const;
  return { type: "image-data", data, mediaType } as const;
}

/** As base64 text, an image would fill the context and show nothing. */
function withoutImages(result: ActionResult): { images: Image[]; rest: ActionResult } {
  if (result.media_type?.startsWith("image/") && typeof result.data === "string") {
    return { images: [{ data: result.data, mediaType: result.media_type }], rest: { ...result, data: null } };
  }
  const blocks = result.content ?? [];
  return {
    images: blocks
      .filter((block) => block.type === "image")
      .map((block) => ({ data: String(block.data), mediaType: String(block.mimeType) })),
    rest: { ...result, content: blocks.filter((block) => block.type !== "image") },
  };
}

/** The bytes of a sound or a file would do the same, so a model is only told where they are. */
function withoutBytes(result: ActionResult): object {
  const unlessLong = (encoded: unknown): unknown =>
    typeof encoded === "string" && encoded.length > SHOWN_BASE64
      ? `(${String(encoded.length)} characters of base64 are left out; GET /v1/calls/${result.call_id} has them.)`
      : encoded;
  const content = (result.content ?? []).map((block) => {
    const { resource } = block;
    if (typeof resource === "object" && resource !== null && "blob" in resource) {
      return { ...block, resource: { ...resource, blob: unlessLong(resource.blob) } };
    }
    return "data" in block ? { ...block, data: unlessLong(block.data) } : block;
  });
  return { ...result, data: result.media_type ? unlessLong(result.data) : result.data, content };
}

function brief(result: object): ai.JSONValue {
  const isBlank = (value: unknown) => value === null || value === false || (Array.isArray(value) && value.length === 0);
  // An empty list or `false` from the upstream is an answer.
  const saysSomething = ([field, value]: [string, unknown]) =>
    field === "data" ? value !== null : !BOOKKEEPING.includes(field) && !isBlank(value);
  return Object.fromEntries(Object.entries(result).filter(saysSomething));
}
