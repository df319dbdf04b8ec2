/** The circumstances of a call. They come from the application, never from the model. */
export interface ReachContext {
  /** For whom the call is made. The agent needs `may: [name_users]`. */
  user?: string;
  /** Facts about that user. */
  attributes?: Record<string, unknown>;
  /** Narrows the caller's roles to these. */
  roles?: readonly string[];
  /** Narrows the tools to those of a scene. */
  scene?: string;
  /** The conversation that the call belongs to. */
  session?: string;
  /** The language of questions, such as `zh-CN`. */
  locale?: string;
  /** The IANA time zone in which dates are read. */
  timezone?: string;
  trace_id?: string;
  /** How many hand-offs between agents led to the call. */
  handoff?: number;
  /** The names of those agents, in order. */
  chain?: readonly string[];
  /** A URL to which the result is posted. */
  callback?: string;
  /** How the model chose the tool, for the approver and the record. */
  decision?: { words?: string; candidates?: readonly unknown[]; reasons?: readonly string[]; confidence?: number };
}

/** Later contexts win, field by field. An undefined field counts as absent, so it cannot lift a narrowing. */
export function mergeContexts(...contexts: (ReachContext | undefined)[]): ReachContext {
  const fields = contexts.flatMap((context) => Object.entries<unknown>({ ...context }));
  return Object.fromEntries(fields.filter(([, value]) => value !== undefined));
}

/** The fields that decide what a caller may see, for the routes whose body has no context. */
export function contextHeaders(context: ReachContext): Record<string, string> {
  const fields = {
    "reach-user": context.user,
    "reach-attributes": context.attributes && JSON.stringify(context.attributes),
    "reach-roles": context.roles?.join(","),
    "reach-scene": context.scene,
    "reach-session": context.session,
  };
  return Object.fromEntries(
    Object.entries(fields).flatMap(([name, value]) => (value === undefined ? [] : [[name, utf8Bytes(value)]])),
  );
}

/** `fetch` sends one byte for each character of a header, and the gateway reads UTF-8. */
function utf8Bytes(text: string): string {
  return Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join("");
}
