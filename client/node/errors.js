// "Could not compute", as an exception and as a value.
"use strict";

const RETRYABLE_CODES = new Set(["busy", "device_failed", "out_of_memory", "timed_out", "unavailable"]);

class RxHashError extends Error {
  /** @param {string} code @param {string} message @param {boolean} [retryable] */
  constructor(code, message, retryable = RETRYABLE_CODES.has(code)) {
    super(message);
    this.name = "RxHashError";
    this.code = code;
    this.retryable = retryable;
  }
}

/** Without its getters, `if (!result.valid)` would take it for an invalid share. */
class Failure {
  /** @param {RxHashError} error */
  constructor(error) {
    this.error = error;
  }

  get valid() {
    throw this.error;
  }

  get verdict() {
    throw this.error;
  }
}

/** @param {string} message */
const invalid = (message) => new RxHashError("invalid_argument", message);

/** @template T @param {T | RxHashError} outcome @returns {T} */
function valueOf(outcome) {
  if (outcome instanceof RxHashError) throw outcome;
  return outcome;
}

module.exports = { Failure, RxHashError, invalid, valueOf };
