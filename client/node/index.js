// RandomX hashing and verification, in this process or on rxhashd servers. index.d.ts describes the interface.
//
// How the package works: the methods here read their arguments into items (items.js), and hand them to a back end. A
// session (session.js) cancels calls for an AbortSignal or for close(). Long inputs go through it in batches
// (streams.js). One back end calls the C library, through the addon (local.js, addon/). The other calls servers
// (remote.js, servers.js) and checks what they say (answers.js). client/python has the same parts.
"use strict";

const { Failure, RxHashError, valueOf } = require("./errors.js");
const read = require("./items.js");
const { LocalBackend } = require("./local.js");
const { Session } = require("./session.js");
const { answers } = require("./streams.js");

/** @import * as Api from "./index.js" */
/** @import { Backend } from "./session.js" */
/** @import { Item, NonceRange } from "./items.js" */

/** @param {Item} item @returns {[Item, number]} It and its size in a request. */
const sized = (item) => [item, item.key.length + item.data.length + 256];

/** @implements {Api.Hasher} */
class Hasher {
  #backend;
  #session = new Session();

  /** @param {Backend} backend */
  constructor(backend) {
    if (typeof backend?.pace !== "function") throw new TypeError("use Engine.open() or Client.connect()");
    this.#backend = backend;
  }

  /** @type {Api.Hasher["hash"]} */
  async hash(key, blob, { signal, ...options } = {}) {
    const item = read.input(key, blob, options);
    return valueOf((await this.#session.run(signal, (call) => this.#backend.hash(call, [item], false)))[0]);
  }

  /** @type {Api.Hasher["verify"]} */
  async verify(key, blob, options) {
    const { signal, ...share } = read.options(options);
    return this.#verifyOne(read.share(key, blob, share), signal);
  }

  /** @type {Api.Hasher["verifyBlock"]} */
  async verifyBlock(key, block, options) {
    const { signal, ...rest } = read.options(options);
    return this.#verifyOne(read.block(key, block, rest), signal);
  }

  /** @type {Api.Hasher["hashMany"]} */
  async *hashMany(key, blobs, { signal, ...options } = {}) {
    const first = read.input(key, Buffer.alloc(0), options);
    yield* answers(this.#session, this.#pace(), blobs, signal, {
      read: (blob) => sized({ ...first, data: read.bytes("blob", blob) }),
      run: (call, items) => this.#backend.hash(call, items, true),
    });
  }

  /** @type {Api.Hasher["verifyMany"]} */
  async *verifyMany(proofs, { signal, ...unknown } = {}) {
    read.nothingElse(unknown);
    yield* answers(this.#session, this.#pace(), proofs, signal, {
      /** @returns {[Item | RxHashError, number]} */
      read(proof) {
        try {
          return sized(read.proof(proof));
        } catch (error) {
          if (error instanceof RxHashError) return [error, 0];
          throw error;
        }
      },
      run: async (call, entries) => {
        const items = /** @type {Item[]} */ (entries.filter((entry) => !(entry instanceof RxHashError)));
        const computed = items.length > 0 ? await this.#backend.verify(call, items, true) : [];
        let next = 0;
        return entries
          .map((entry) => (entry instanceof RxHashError ? entry : computed[next++]))
          .map((outcome) => (outcome instanceof RxHashError ? new Failure(outcome) : outcome));
      },
    });
  }

  /** @type {Api.Hasher["search"]} */
  async *search(key, blob, options) {
    const { signal, ...rest } = read.options(options);
    const whole = read.range(key, blob, rest);
    const pace = this.#pace();
    function* parts() {
      for (let done = 0; done < whole.count; done += pace.batchSize) {
        yield { ...whole, first: whole.first + done, count: Math.min(pace.batchSize, whole.count - done) };
      }
    }
    yield* answers(this.#session, pace, parts(), signal, {
      /** @returns {[NonceRange, number]} Each part counts as a whole batch. */
      read: (part) => [part, pace.batchBytes],
      run: (call, [part]) => this.#backend.search(call, part),
    });
  }

  /** @type {Api.Hasher["prepareKey"]} */
  async prepareKey(key, { signal, ...options } = {}) {
    const request = read.keyRequest(key, options);
    await this.#session.run(signal, (call) => this.#backend.prepareKey(call, request));
  }

  /** @type {Api.Hasher["releaseKey"]} */
  async releaseKey(key, { signal, ...options } = {}) {
    const item = read.input(key, Buffer.alloc(0), options);
    await this.#session.run(signal, (call) => this.#backend.releaseKey(call, item));
  }

  close() {
    return this.#session.close(() => this.#backend.close());
  }

  /** @param {Item} item @param {AbortSignal} [signal] */
  async #verifyOne(item, signal) {
    return valueOf((await this.#session.run(signal, (call) => this.#backend.verify(call, [item], false)))[0]);
  }

  #pace() {
    this.#session.checkOpen();
    return this.#backend.pace();
  }
}

class Engine extends Hasher {
  #backend;

  /** @param {LocalBackend} backend */
  constructor(backend) {
    super(backend);
    this.#backend = backend;
  }

  /** @param {Api.EngineOptions} [options] */
  static async open(options = {}) {
    return new Engine(await LocalBackend.open(options));
  }

  get devices() {
    return Object.fromEntries(this.#backend.devices().map(({ name, model }) => [name, model]));
  }
}

class Client extends Hasher {
  /** @param {string | string[]} [servers] @param {Api.ClientOptions} [options] */
  static async connect(servers = "127.0.0.1:39094", options = {}) {
    const { RemoteBackend } = require("./remote.js"); // Only now, so that an Engine's program never loads gRPC.
    return new Client(await RemoteBackend.connect(servers, options));
  }
}

module.exports = { Client, Engine, RxHashError };
