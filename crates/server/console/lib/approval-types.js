// The shapes of the inbox's answers, for the type checker. No browser loads this file.

/** @import { Approval, Decision, Result } from "./types.js" */

/**
 * @typedef {Approval & { edition?: number, escalated_to?: string }} Asked
 * @typedef {Decision & { lapsed?: boolean, grant?: string, channel?: string, relayed_by?: string }} Word
 * @typedef {{ title?: string, description?: string, type?: string | string[], enum?: unknown[] }} Parameter
 * @typedef {{ decide?: boolean, reject?: boolean, withdraw?: boolean, correct?: boolean, grant?: number }} Rights
 * @typedef {Omit<Result, "approval"> & { approval?: Asked, past_approval?: Asked, answered?: boolean,
 *   decisions: Word[], caller: string, user?: string, has_session: boolean, received_at: string, description: string,
 *   parameters: Record<string, Parameter>, plan?: string, step?: string, paused?: string, may: Rights }} Item
 * @typedef {{ cards: Item[], next?: string, askedAt: number }} Inbox
 */

/**
 * @typedef {"approve" | "reject" | "settle" | "cancel"} Verb
 * @typedef {{ id: string, by: string, call_id: string, caller: string, user?: string, tool: string, session?: string,
 *   same: Record<string, unknown>, given_at: string, expires_at: string }} Grant
 */

export {};
