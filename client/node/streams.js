// Cuts an iterable into batches, keeps a bounded number of them running, and gives their answers in order.
//
// If the iterable throws, the answers to its earlier values come first. A stream that is dropped cancels its calls.
"use strict";

const { RxHashError, valueOf } = require("./errors.js");
const { Call } = require("./session.js");

/** @import { Session } from "./session.js" */

/** @typedef {{batchSize: number, batchBytes: number, callCount: number}} Pace How many batches run at once is callCount. */

/**
 * For devices that so many hashes keep busy. They get four times as many, so that the next batch is ready when one
 * ends. A proxy commonly allows 100 calls at once.
 * @param {number} fullBatchSize @returns {Pace}
 */
function paceFor(fullBatchSize, mostItems = 1024, mostBytes = 2 ** 20) {
  const window = Math.max(4 * fullBatchSize, 256);
  const batchSize = Math.max(Math.min(Math.floor(window / 8), 1024, mostItems), 1);
  return {
    batchSize,
    batchBytes: Math.min(mostBytes, 2 ** 20),
    callCount: Math.min(Math.floor(window / batchSize), 96),
  };
}

/** Lets one party wait until another says that something has changed. */
class Bell {
  /** @type {((value?: unknown) => void) | undefined} */
  #wake;

  wait() {
    return new Promise((resolve) => (this.#wake = resolve));
  }

  /** The waiter wakes in a later turn of the event loop, so a long stream leaves time for the rest of the program. */
  ring = () => {
    if (this.#wake) setImmediate(this.#wake);
    this.#wake = undefined;
  };
}

/** Reads an iterable into one batch at a time, on its own, so that answers come while it waits for the next value. @template Entry */
class Batcher {
  /** @type {Entry[]} */
  entries = [];
  #bytes = 0;
  #emptied = new Bell();
  #isStopped = false;

  /**
   * @template Value @param {Iterable<Value> | AsyncIterable<Value>} values
   * @param {(value: Value) => [Entry, number]} read @param {Pace} pace @param {() => void} onEntry
   */
  async fill(values, read, pace, onEntry) {
    for await (const value of values) {
      const [entry, bytes] = read(value);
      const isFull = this.entries.length >= pace.batchSize || this.#bytes + bytes > pace.batchBytes;
      if (isFull && this.entries.length > 0) await this.#emptied.wait();
      if (this.#isStopped) return;
      this.entries.push(entry);
      this.#bytes += bytes;
      onEntry();
    }
  }

  take() {
    this.#bytes = 0;
    this.#emptied.ring();
    return this.entries.splice(0);
  }

  stop() {
    this.#isStopped = true;
    this.take();
  }
}

/** A promise whose end can be seen without waiting for it. @template T @param {Promise<T>} promise @param {() => void} onEnd */
function watch(promise, onEnd) {
  const watched = { promise, hasEnded: false };
  const end = () => {
    watched.hasEnded = true;
    onEnd();
  };
  promise.then(end, end);
  return watched;
}

/**
 * `read` gives a batch's entry for a value, and its size in bytes. An error among the answers of `run` ends the stream.
 * @template Value, Entry, Answer
 * @param {Session} session @param {Pace} pace @param {Iterable<Value> | AsyncIterable<Value>} values
 * @param {AbortSignal | undefined} signal
 * @param {{read: (value: Value) => [Entry, number],
 *   run: (call: Call, entries: Entry[]) => Promise<(Answer | RxHashError)[]>}} stream
 * @returns {AsyncGenerator<Answer, void>}
 */
async function* answers(session, pace, values, signal, { read, run }) {
  const changed = new Bell();
  /** @type {Batcher<Entry>} */
  const batcher = new Batcher();
  /** @type {{promise: Promise<(Answer | RxHashError)[]>, hasEnded: boolean}[]} */
  const running = [];
  // The stream is itself a call, which the signal or close() can end even while it only waits for a value.
  const whole = new Call();
  const lifetime = session.run(signal, () => whole.untilCancelled(), whole);
  const interruption = watch(lifetime, changed.ring);
  /** @param {Entry[]} entries */
  const start = (entries) => {
    const call = new Call();
    const promise = whole.stoppedBy(
      (cause) => call.cancel(cause),
      () => session.run(undefined, () => run(call, entries), call),
    );
    running.push(watch(promise, changed.ring));
  };

  try {
    signal?.throwIfAborted();
    const reader = watch(batcher.fill(values, read, pace, changed.ring), changed.ring);
    while (batcher.entries.length > 0 || running.length > 0 || !reader.hasEnded) {
      if (interruption.hasEnded) await lifetime;
      if (batcher.entries.length > 0 && running.length < pace.callCount) {
        start(batcher.take());
      } else if (running[0]?.hasEnded) {
        for (const outcome of await running.splice(0, 1)[0].promise) {
          whole.checkWanted();
          yield valueOf(outcome);
        }
      } else {
        await changed.wait();
      }
    }
    await reader.promise;
  } finally {
    batcher.stop();
    whole.cancel(new RxHashError("cancelled", "the stream has ended"));
  }
}

module.exports = { answers, paceFor };
