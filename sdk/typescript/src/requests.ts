import type { ReachContext } from "./context.js";

/** What calls and plans have in common. */
export interface Envelope {
  /**
   * Writes that share a key are the same write. Left out, a new key is made, so the write counts as meant.
   * With `null` the gateway derives one from the arguments, and the client does not retry.
   */
  idempotency_key?: string | null;
  context?: ReachContext;
  /** Whether to be answered `pending` at once. */
  background?: boolean;
}

interface ByTool {
  tool: string;
  /** An object, or the JSON text that a model wrote. */
  arguments?: object | string;
  receptor_id?: never;
  operation_id?: never;
  parameters?: never;
}

interface ByOperation {
  receptor_id: string;
  operation_id: string;
  parameters?: object | string;
  tool?: never;
  arguments?: never;
}

/** One call, which names either a tool, or a receptor and one of its operations. */
export type ActionRequest = Envelope & (ByTool | ByOperation);

/** One call in a plan. Any value in `arguments` may be `{ $from: stepId, path: jsonPath }`. */
export interface PlanStep {
  id: string;
  tool: string;
  arguments?: object;
  /** The steps that must succeed first, besides those that it refers to. */
  after?: readonly string[];
  idempotency_key?: string;
  /** The call that takes this one back if the plan fails. */
  undo?: { tool: string; arguments?: object };
}

/** A graph of calls. */
export interface PlanRequest extends Envelope {
  steps: readonly PlanStep[];
  /** Narrower limits than the gateway's; `time` is such as `30s`. */
  limits?: { concurrency?: number; cost?: number; time?: string };
}

/** How a call turned out for the user. It needs at least one field. */
export interface Feedback {
  verdict?: "good" | "bad";
  /** What the agent told its user in the end. */
  reply?: string;
  comment?: string;
  /** The tool that should have been chosen. */
  expected_tool?: string;
}

/** The request as the gateway takes it. Unknown fields stay in, so that a misspelt one is refused and not lost. */
export function byTool(request: ActionRequest): Envelope & Pick<ByTool, "tool" | "arguments"> {
  const { tool, receptor_id, operation_id, parameters, ...rest } = request;
  const isAbsent = (field: unknown) => field === undefined;
  if (tool && [receptor_id, operation_id, parameters].every(isAbsent)) {
    return { ...rest, tool };
  }
  if (receptor_id && operation_id && [tool, rest.arguments].every(isAbsent)) {
    return { ...rest, tool: `${receptor_id}__${operation_id}`, arguments: parameters };
  }
  throw new TypeError("A call takes either `tool` and `arguments`, or `receptor_id`, `operation_id` and `parameters`.");
}
