/** A request that yielded no result, or a callback that cannot be trusted. A call that fails is a result instead. */
export class ReachError extends Error {
  override readonly name = "ReachError";

  /** The HTTP status of the last answer, if one came. */
  readonly httpStatus: number | undefined;

  /** The key of the call or plan. It may have run: send it again under this key to learn its result. */
  readonly idempotencyKey: string | undefined;

  constructor(message: string, details: { httpStatus?: number; idempotencyKey?: string; cause?: unknown } = {}) {
    super(message, "cause" in details ? { cause: details.cause } : undefined);
    this.httpStatus = details.httpStatus;
    this.idempotencyKey = details.idempotencyKey;
  }
}
