// Runs calls on a back end, and cancels them for an AbortSignal or for close().
"use strict";

const { RxHashError } = require("./errors.js");

/** @import { Match, Result } from "./index.js" */
/** @import { Item, KeyRequest, NonceRange } from "./items.js" */
/** @import { Pace } from "./streams.js" */

/**
 * @typedef {object} Backend Each method rejects if it fails as a whole. Bulk work yields to other work.
 * @property {() => Pace} pace
 * @property {(call: Call, items: Item[], bulk: boolean) => Promise<(Buffer | RxHashError)[]>} hash
 * @property {(call: Call, items: Item[], bulk: boolean) => Promise<(Result | RxHashError)[]>} verify
 * @property {(call: Call, part: NonceRange) => Promise<Match[]>} search
 * @property {(call: Call, request: KeyRequest) => Promise<void>} prepareKey
 * @property {(call: Call, item: Item) => Promise<void>} releaseKey
 * @property {() => Promise<void>} close
 */

/** One use of a back end. It costs less than an AbortController, and any number of steps may wait on it. */
class Call {
  /** @type {Set<(cause: unknown) => void>} */
  #stops = new Set();
  /** @type {{cause: unknown} | undefined} */
  #cancellation;

  /** @param {unknown} cause */
  cancel(cause) {
    if (this.#cancellation) return;
    this.#cancellation = { cause };
    for (const stop of this.#stops) stop(cause);
  }

  checkWanted() {
    if (this.#cancellation) throw this.#cancellation.cause;
  }

  /**
   * Until the step ends, cancelling calls `stop`. Rejects at once if the call is cancelled already.
   * @template T @param {(cause: unknown) => void} stop @param {() => Promise<T>} step
   */
  async stoppedBy(stop, step) {
    this.checkWanted();
    this.#stops.add(stop);
    try {
      return await step();
    } finally {
      this.#stops.delete(stop);
    }
  }

  untilCancelled() {
    return new Promise((resolve) => this.#stops.add(resolve));
  }

  /** @param {number} ms */
  async sleep(ms) {
    let wake = () => {};
    const timer = setTimeout(() => wake(), ms);
    const woken = new Promise((resolve) => (wake = () => resolve(clearTimeout(timer))));
    await this.stoppedBy(wake, () => woken).finally(wake);
  }
}

/** @type {WeakMap<AbortSignal, Set<Call>>} One listener serves all of a signal's calls, since Node warns of more than ten. */
const callsBySignal = new WeakMap();

/** @param {AbortSignal} signal */
function callsOf(signal) {
  if (typeof signal?.throwIfAborted !== "function") throw new TypeError("signal must be an AbortSignal");
  signal.throwIfAborted();
  const known = callsBySignal.get(signal);
  if (known) return known;
  /** @type {Set<Call>} */
  const calls = new Set();
  signal.addEventListener("abort", () => calls.forEach((call) => call.cancel(signal.reason)), { once: true });
  callsBySignal.set(signal, calls);
  return calls;
}

class Session {
  /** @type {Map<Call, Promise<unknown>>} With the promise that each has ended. */
  #calls = new Map();
  /** @type {Promise<void> | undefined} */
  #closing;

  checkOpen() {
    if (this.#closing) throw new RxHashError("closed", "the engine or client is closed");
  }

  /**
   * A cancelled call rejects at once, though its work may take a moment to stop.
   * @template T @param {AbortSignal | undefined} signal @param {(call: Call) => Promise<T>} work @returns {Promise<T>}
   */
  run(signal, work, call = new Call()) {
    return new Promise((resolve, reject) => {
      this.checkOpen();
      const peers = signal === undefined ? undefined : callsOf(signal).add(call);
      const ended = call.stoppedBy(reject, () => work(call)).then(resolve, reject);
      this.#calls.set(call, ended);
      ended.then(() => {
        this.#calls.delete(call);
        peers?.delete(call);
      });
    });
  }

  /** @param {() => Promise<void>} closeBackend Runs once, after the last call has ended. */
  close(closeBackend) {
    this.#closing ??= Promise.all(this.#calls.values()).then(closeBackend);
    const cause = new RxHashError("closed", "the engine or client was closed during the call");
    for (const call of this.#calls.keys()) call.cancel(cause);
    return this.#closing;
  }
}

module.exports = { Call, Session };
