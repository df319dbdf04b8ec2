import type { ActionRequest } from "./requests.js";
import type { Question, Repair } from "./results.js";

/** What free text came to: a checked call that has not been made, a question for the user, or no tool. */
export type Route = {
  tool: string | null;
  chosen_by: "model" | "ranking" | null;
  repairs: Repair[];
  questions: Question[];
  /** The best tools, with their scores. */
  candidates: unknown[];
  /** What happened, in order. */
  reasons: string[];
  warning?: string;
} & (
  | { status: "call"; call: ActionRequest; continuation: null }
  | { status: "question"; call: null; continuation: string }
  | { status: "no_tool"; call: null; continuation: null }
);
