// The back end of Engine: librxhash, in this process.
"use strict";

const { RxHashError, invalid } = require("./errors.js");
const read = require("./items.js");
const { addon } = require("./native.js");
const { paceFor } = require("./streams.js");

/** @import { EngineOptions } from "./index.js" */
/** @import { Item } from "./items.js" */
/** @import { NativeCall, Outcome } from "./native.js" */
/** @import { Backend, Call } from "./session.js" */

// In the order of their numbers in rxhash.h.
const DEVICES = ["any", "cpu", "gpu"];
const MODES = ["auto", "light", "fast"];

const ENDS_OF_A_CALL = ["cancelled", "closed", "timed_out"];

// The addon knows engines and calls by these numbers.
let lastNumber = 0;

/** @template T @param {Awaited<Outcome<T>>} outcome */
function unwrap({ code, message, value }) {
  if (code !== "ok") throw new RxHashError(code, message);
  return value;
}

/** @param {string} name @param {string} value @param {string[]} choices */
function choice(name, value, choices) {
  if (!choices.includes(value)) throw invalid(`${name} must be one of ${choices.join(", ")}`);
  return choices.indexOf(value);
}

/** Zero has the library choose. @param {string} name @param {unknown} value @param {number} most */
const count = (name, value, most) => (value === undefined ? 0 : read.integer(name, value, 1, most));

/** @implements {Backend} */
class LocalBackend {
  #engine = ++lastNumber;
  #isOpen = true;
  #timeoutMs = 0;

  /** @param {EngineOptions} options */
  static async open(options) {
    const { device = "any", mode = "auto", threads, gpus, memoryBytes, gpuMemoryBytes, ...rest } = options;
    const { algorithmFiles = [], timeoutMs, ...unknown } = rest;
    read.nothingElse(unknown);
    if (gpus !== undefined && typeof gpus !== "string") throw new TypeError("gpus must be a string");
    if (!Array.isArray(algorithmFiles)) throw new TypeError("algorithmFiles must be an array of paths");
    const backend = new LocalBackend();
    backend.#timeoutMs = read.timeout(timeoutMs);
    const settings = {
      engine: backend.#engine,
      device: choice("device", device, DEVICES),
      mode: choice("mode", mode, MODES),
      threads: count("threads", threads, 4096),
      gpus,
      memoryBytes: count("memoryBytes", memoryBytes, Number.MAX_SAFE_INTEGER),
      gpuMemoryBytes: count("gpuMemoryBytes", gpuMemoryBytes, Number.MAX_SAFE_INTEGER),
    };
    for (const path of algorithmFiles) {
      const outcome = await addon.loadAlgorithmFile({ path: String(path) });
      unwrap({ ...outcome, message: `${path}: ${outcome.message}` });
    }
    unwrap(await addon.open(settings));
    return backend;
  }

  /** Those that are in service. */
  devices() {
    return this.#isOpen ? addon.devices({ engine: this.#engine }).filter((device) => device.inService) : [];
  }

  pace() {
    return paceFor(this.devices().reduce((sum, device) => sum + (device.checksOnly ? 0 : device.fullBatchSize), 0));
  }

  /** @type {Backend["hash"]} */
  hash(call, items, bulk) {
    // Nothing rechecks a bare hash, and a pool may ban a miner on one. So, as on a server, the CPU computes it.
    return this.#runBatch(call, addon.hash, items, { bulk, device: DEVICES.indexOf(bulk ? "any" : "cpu") });
  }

  /** @type {Backend["verify"]} */
  verify(call, items, bulk) {
    return this.#runBatch(call, addon.verify, items, { bulk });
  }

  /** @type {Backend["search"]} */
  async search(call, { item, ...nonces }) {
    return unwrap(await this.#run(call, (given) => addon.search({ ...given, ...nonces, bulk: true }), [item]));
  }

  /** @type {Backend["prepareKey"]} */
  async prepareKey(call, { item, dataset, ...pins }) {
    const mode = MODES.indexOf(dataset ? "fast" : "auto");
    unwrap(await this.#run(call, (given) => addon.prepareKey({ ...given, ...pins, mode }), [item]));
  }

  /** @type {Backend["releaseKey"]} */
  async releaseKey(call, item) {
    unwrap(await this.#run(call, addon.releaseKey, [item]));
  }

  async close() {
    this.#isOpen = false;
    unwrap(await addon.close({ engine: this.#engine }));
  }

  /** @template T @param {Call} call @param {(given: NativeCall) => Outcome<T>} start @param {Item[]} items */
  #run(call, start, items, { bulk = false, device = 0 } = {}) {
    const given = {
      engine: this.#engine,
      call: ++lastNumber,
      items,
      bulk,
      device,
      mode: 0,
      timeoutMs: this.#timeoutMs,
    };
    return call.stoppedBy(
      () => addon.cancel(given),
      () => start(given),
    );
  }

  /**
   * @template T @param {Call} call @param {(given: NativeCall) => Outcome<(T | null)[]>} start @param {Item[]} items
   * @param {{bulk: boolean, device?: number}} routing @returns {Promise<(T | RxHashError)[]>}
   */
  async #runBatch(call, start, items, routing) {
    const { code, message, value: results } = await this.#run(call, start, items, routing);
    if (code === "ok") return /** @type {T[]} */ (results);
    if (ENDS_OF_A_CALL.includes(code)) throw new RxHashError(code, message);
    if (items.length === 1) return [new RxHashError(code, message.replace(/^item 0: /, ""))];
    // The library explains only a batch's first failure, so each item that failed is run again by itself.
    const outcomes = [];
    for (const [index, item] of items.entries()) {
      outcomes.push(results[index] ?? (await this.#runBatch(call, start, [item], routing))[0]);
    }
    return outcomes;
  }
}

module.exports = { LocalBackend };
