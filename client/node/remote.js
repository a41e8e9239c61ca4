// The back end of Client: items as the messages of rxhash.proto.
"use strict";

const { readSettings } = require("./addresses.js");
const answers = require("./answers.js");
const { RxHashError, valueOf } = require("./errors.js");
const { Servers, codeOf } = require("./servers.js");
const { Call } = require("./session.js");
const { paceFor } = require("./streams.js");

/** @import { ClientOptions } from "./index.js" */
/** @import { Bound, Item } from "./items.js" */
/** @import { Message, Server } from "./servers.js" */
/** @import { Backend } from "./session.js" */

/** @param {string} prefix @param {Bound | undefined} bound */
function boundFields(prefix, bound) {
  return typeof bound === "bigint" ? { [`${prefix}difficulty`]: String(bound) } : { [`${prefix}target`]: bound };
}

/** @param {Item} item */
const hashFields = ({ algorithm, key, data, isBlock }) => ({ algorithm, key, [isBlock ? "block" : "input"]: data });

/** @param {Item} item */
function verifyFields(item) {
  const bounds = { ...boundFields("", item.bound), ...boundFields("block_", item.blockBound) };
  return { ...hashFields(item), ...bounds, claimed_hash: item.claimedHash };
}

/** @param {Message} answer */
function itemError({ error, hash, verdict = "VERDICT_UNSPECIFIED" }) {
  answers.expect(hash.length === 0 && verdict === "VERDICT_UNSPECIFIED", "it gives both an error and a result");
  return new RxHashError(codeOf(String(error.reason).replace("ERROR_REASON_", "")), error.message, error.retryable);
}

/** @param {Call} call @param {Server} server @param {string} method @param {Message} request @param {number} timeoutMs */
async function askOnce(call, server, method, request, timeoutMs) {
  const responses = await server.ask(call, method, request, timeoutMs);
  answers.expect(responses.length === 1, `it gives ${responses.length} responses to one request`);
  return responses[0];
}

/** @param {Message[]} servers What GetServerInfo said of each. */
function paceOfServers(servers) {
  const devices = servers
    .flatMap((info) => info.devices)
    .filter((it) => it.state !== "DEVICE_STATE_FAILED" && !it.standby);
  /** @param {Message} device */
  const fullBatchSize = ({ light, fast, worker_count }) =>
    Math.max(light?.full_batch_size ?? 0, fast?.full_batch_size ?? 0) * worker_count;
  const queues = servers.flatMap((info) => info.queues);
  return paceFor(
    devices.reduce((sum, device) => sum + fullBatchSize(device), 0),
    Math.min(...servers.map((info) => info.limits.max_item_count), ...queues.map((queue) => queue.max_hash_count)),
    Math.min(...servers.map((info) => info.limits.max_request_bytes)) / 2,
  );
}

/** @implements {Backend} */
class RemoteBackend {
  #servers;
  #pace = paceFor(0);

  /** @param {Servers} servers */
  constructor(servers) {
    this.#servers = servers;
  }

  /** @param {string | string[]} servers @param {ClientOptions} options */
  static async connect(servers, options) {
    const backend = new RemoteBackend(new Servers(readSettings(servers, options)));
    const outcomes = await backend.#askEach(new Call(), "GetServerInfo", {}, true);
    const failures = outcomes.filter((outcome) => outcome instanceof RxHashError);
    backend.#pace = paceOfServers(outcomes.filter((outcome) => !(outcome instanceof RxHashError)));
    // A token may lack the right to ask this, and still verify.
    if (failures.length < outcomes.length || failures.some((it) => it.code === "permission_denied")) return backend;
    await backend.close();
    // A server's own refusal says more than another's silence.
    throw failures.find((failure) => !failure.retryable) ?? failures[0];
  }

  pace() {
    return this.#pace;
  }

  /** @type {Backend["hash"]} */
  hash(call, items, bulk) {
    return this.#exchange(call, "Hash", items, bulk, hashFields, answers.readHash);
  }

  /** @type {Backend["verify"]} */
  verify(call, items, bulk) {
    return this.#exchange(call, "Verify", items, bulk, verifyFields, answers.readVerdict);
  }

  /** @type {Backend["search"]} */
  search(call, part) {
    const nonces = { nonce_offset: part.offset, first_nonce: part.first, nonce_count: part.count };
    const request = { ...hashFields(part.item), ...boundFields("", part.item.bound), ...nonces };
    /** @param {Server} server @param {number} ms */
    const attempt = async (server, ms) => answers.readMatches(part, await server.ask(call, "HashNonces", request, ms));
    return this.#servers.onAny(call, attempt, true);
  }

  /** @type {Backend["prepareKey"]} */
  async prepareKey(call, { item: { algorithm, key }, pin, pinSeconds, dataset, wait }) {
    /** @type {Message} */
    const request = { algorithm, key, pin, wait };
    if (pinSeconds) request.pin_duration = { seconds: pinSeconds };
    if (dataset) request.mode = "MODE_FAST";
    (await this.#askEach(call, "PrepareKey", request, !wait)).forEach(valueOf);
  }

  /** @type {Backend["releaseKey"]} */
  async releaseKey(call, { algorithm, key }) {
    (await this.#askEach(call, "ReleaseKey", { algorithm, key }, true)).forEach(valueOf);
  }

  async close() {
    this.#servers.close();
  }

  /** @param {Call} call @param {string} method @param {Message} request @param {boolean} quick */
  #askEach(call, method, request, quick) {
    return this.#servers.onEach((server, timeoutMs) => askOnce(call, server, method, request, timeoutMs), quick);
  }

  /**
   * Sends the items, and then again those whose errors are worth another try.
   * @template T @param {Call} call @param {string} method @param {Item[]} items @param {boolean} bulk
   * @param {(item: Item) => Message} fieldsOf @param {(answer: Message, item: Item) => T} read
   */
  async #exchange(call, method, items, bulk, fieldsOf, read) {
    /** @type {(T | RxHashError)[]} */
    const outcomes = [];
    let unsettled = [...items.keys()];
    const routing = bulk ? { priority: "PRIORITY_BULK" } : undefined;

    /** @param {Server} server @param {number} timeoutMs */
    const attempt = async (server, timeoutMs) => {
      const request = { items: unsettled.map((index) => fieldsOf(items[index])), routing };
      const { results } = await askOnce(call, server, method, request, timeoutMs);
      answers.expect(results.length === unsettled.length, `${unsettled.length} items have ${results.length} results`);
      unsettled = unsettled.filter((index, at) => {
        const outcome = (outcomes[index] = results[at].error
          ? itemError(results[at])
          : read(results[at], items[index]));
        return outcome instanceof RxHashError && outcome.retryable;
      });
      if (unsettled.length > 0) throw outcomes[unsettled[0]];
    };

    try {
      await this.#servers.onAny(call, attempt, bulk);
    } catch (error) {
      // An item that is too long for a request has a batch to itself.
      if (items.length === 1 && error instanceof RxHashError && error.code === "too_long") return [error];
      if (error !== outcomes[unsettled[0]]) throw error;
    }
    return outcomes;
  }
}

module.exports = { RemoteBackend };
