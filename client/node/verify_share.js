// Verifies shares through rxhashd's gRPC API. Copy it into a pool, with rxhash.proto, or try it:
//   npm ci && node verify_share.js SERVER[,SERVER...] KEY BLOB DIFFICULTY [BLOCK_DIFFICULTY [CLAIMED_HASH]]
"use strict";

const net = require("node:net");
const path = require("node:path");
const { setTimeout: sleep } = require("node:timers/promises");
const grpc = require("@grpc/grpc-js");
const protoLoader = require("@grpc/proto-loader");

const PROTO = process.env.RXHASH_PROTO ?? path.join(__dirname, "../../proto/rxhash/v1/rxhash.proto");

// Without keepCase, claimed_hash and block_difficulty would be dropped in silence: a false claim would be valid, and a
// block would be missed.
const api = grpc.loadPackageDefinition(
  protoLoader.loadSync(PROTO, { keepCase: true, enums: String, longs: String, defaults: true }),
).rxhash.v1;

const VERDICTS = { VERDICT_VALID: "valid", VERDICT_LOW_DIFFICULTY: "low_difficulty", VERDICT_HASH_MISMATCH: "hash_mismatch" };

// How long a server has for a share at first, if there is another to ask. A new key's cache is built within this.
const FIRST_PATIENCE_MS = 5000;

/** There is no verdict: the share may be valid or not. Hold nothing against the miner. */
class NotComputed extends Error {
  /** @param {string} message @param {boolean} retryable */
  constructor(message, retryable) {
    super(message);
    this.retryable = retryable;
  }
}

/**
 * gRPC would read a string as base64, and Buffer.from alone would stop at the first bad digit.
 * @param {string} name @param {string} hex @param {number} [size] In bytes. Otherwise any but zero.
 */
function bytes(name, hex, size) {
  if (typeof hex !== "string" || !/^([0-9a-f]{2})+$/i.test(hex) || (size && hex.length !== 2 * size)) {
    throw new TypeError(`${name} is not ${size ?? "whole"} bytes of hex`);
  }
  return Buffer.from(hex, "hex");
}

/**
 * A Number past 2^53 has lost digits already. Pass monerod's wide_difficulty, or a BigInt.
 * @param {string} name @param {string | number | bigint} value
 */
function difficulty(name, value) {
  if ((typeof value === "number" && !Number.isSafeInteger(value)) || !/^(\d+|0x[0-9a-f]+)$/i.test(String(value))) {
    throw new TypeError(`${name} is not an exact whole number`);
  }
  return String(value);
}

/** @param {grpc.ServiceError} error */
function worthRetrying({ code, metadata }) {
  if (code === grpc.status.UNAVAILABLE || code === grpc.status.DEADLINE_EXCEEDED) return true;
  // A proxy whose server dies in mid-answer resets the stream, which gRPC reports with one of these codes. An error of
  // the server's own names its reason.
  const reset = [grpc.status.INTERNAL, grpc.status.CANCELLED, grpc.status.UNKNOWN].includes(code);
  return reset && metadata.get("rxhash-reason").length === 0;
}

/** @param {string} server HOST:PORT */
function isLoopback(server) {
  const host = server.slice(0, server.lastIndexOf(":"));
  return host === "localhost" || host === "[::1]" || (net.isIPv4(host) && host.startsWith("127."));
}

/**
 * Whether the verdict and the block flag are those that the answer's own hash gives.
 * @param {{difficulty: string, block_difficulty?: string, claimed_hash?: Buffer}} item
 * @param {{hash: Buffer, verdict: string, meets_block_difficulty: boolean}} result
 */
function followsFromHash(item, { hash, verdict, meets_block_difficulty: isBlock }) {
  if (hash.length !== 32) return false;
  const value = BigInt(`0x${Buffer.from(hash).reverse().toString("hex")}`);
  const meets = (wanted) => wanted !== undefined && value * BigInt(wanted) < 2n ** 256n;
  if (item.claimed_hash && !item.claimed_hash.equals(hash)) return verdict === "VERDICT_HASH_MISMATCH" && !isBlock;
  if (!meets(item.difficulty)) return verdict === "VERDICT_LOW_DIFFICULTY" && !isBlock;
  return verdict === "VERDICT_VALID" && isBlock === meets(item.block_difficulty);
}

/** Keep one for the life of the process: it holds a connection to each server. */
class Verifier {
  #clients;
  #metadata = new grpc.Metadata();
  #silentAt = new Map(); // By client, when it last let a deadline pass.
  #timeoutMs;
  #turn = 0;

  /**
   * @param {string[]} servers HOST:PORT each. Calls go round them.
   * @param {{token?: string, credentials?: grpc.ChannelCredentials, allowInsecure?: boolean, timeoutMs?: number}} [options]
   *   The timeout covers all the attempts at one share. Beyond loopback, a token needs TLS credentials or allowInsecure.
   */
  constructor(servers, { token, credentials = grpc.credentials.createInsecure(), allowInsecure = false, timeoutMs = 30_000 } = {}) {
    if (token && !credentials._isSecure() && !allowInsecure && !servers.every(isLoopback)) {
      throw new TypeError("the token would cross the network in the clear; use TLS, or allowInsecure (RXHASH_CLIENT_ALLOW_INSECURE=true)");
    }
    const options = {
      "grpc.enable_http_proxy": 0,
      "grpc.initial_reconnect_backoff_ms": 100,
      "grpc.max_reconnect_backoff_ms": 2000,
      // Pings find a server that has vanished without closing its connection.
      "grpc.keepalive_time_ms": 20_000,
    };
    this.#clients = servers.map((server) => new api.RxHashService(server, credentials, options));
    this.#timeoutMs = timeoutMs;
    if (token) this.#metadata.set("authorization", `Bearer ${token}`);
  }

  /**
   * Rejects with NotComputed if there is no verdict, and with TypeError for a malformed argument.
   * @param {{seedHash: string, blob: string, difficulty: string | number | bigint,
   *   blockDifficulty?: string | number | bigint, claimedHash?: string}} share
   *   The blob is the hashing blob, with the miner's nonce in it.
   * @returns {Promise<{verdict: string, hash: string, isBlock: boolean}>}
   */
  async verify({ seedHash, blob, difficulty: shareDifficulty, blockDifficulty, claimedHash, ...unknown }) {
    for (const name of Object.keys(unknown)) throw new TypeError(`a share has no field ${name}`);
    const item = { input: bytes("blob", blob), difficulty: difficulty("difficulty", shareDifficulty) };
    if (blockDifficulty !== undefined) item.block_difficulty = difficulty("blockDifficulty", blockDifficulty);
    if (claimedHash !== undefined) item.claimed_hash = bytes("claimedHash", claimedHash, 32);
    const request = { key: bytes("seedHash", seedHash, 32), items: [item] };

    const deadline = Date.now() + this.#timeoutMs;
    const clients = this.#clientsInTurn();
    // A frozen server must leave time for the others. A slow one gets twice as long in each round.
    const patienceMs = clients.length > 1 ? Math.min(FIRST_PATIENCE_MS, this.#timeoutMs / clients.length) : Infinity;
    for (let attempt = 0; ; ++attempt) {
      const round = Math.floor(attempt / clients.length);
      const client = clients[attempt % clients.length];
      try {
        return await this.#verifyOn(client, request, Math.min(deadline, Math.ceil(Date.now() + patienceMs * 2 ** round)));
      } catch (error) {
        // The next server is tried at once. The pause comes when all have failed, and grows with each round.
        const pauseMs = client === clients.at(-1) ? Math.min(20 * 2 ** round, 1000) * (0.5 + Math.random() / 2) : 0;
        if (!error.retryable || Date.now() + pauseMs >= deadline) throw error;
        await sleep(pauseMs);
      }
    }
  }

  /**
   * Has every server keep a block template's keys for ten minutes more. Call it with each new template, unless
   * `rxhash keys follow` runs. Rejects with NotComputed if a server refused or was silent for the whole timeout. Shares
   * are verified all the same, so hold no job back for it. Rejects with TypeError for a malformed template.
   * @param {{seed_hash: string, next_seed_hash?: string}} template As get_block_template gives it.
   */
  async keepWarm(template) {
    const keys = [bytes("seed_hash", template.seed_hash, 32)];
    // monerod's next_seed_hash is empty most of the time, and the empty key is a key: it would be built and pinned.
    if (template.next_seed_hash) keys.push(bytes("next_seed_hash", template.next_seed_hash, 32));
    const deadline = Date.now() + this.#timeoutMs;
    const pin = (client, key) => this.#call(client, "PrepareKey", { key, pin: true, pin_duration: { seconds: 600 } }, deadline);
    await Promise.all(this.#clients.flatMap((client) => keys.map((key) => pin(client, key))));
  }

  close() {
    for (const client of this.#clients) client.close();
  }

  /** Each call starts one server further on. A server that has been silent within the last timeout comes last. */
  #clientsInTurn() {
    const first = this.#turn++ % this.#clients.length;
    const silent = (client) => Number(this.#silentAt.get(client) > Date.now() - this.#timeoutMs);
    return [...this.#clients.slice(first), ...this.#clients.slice(0, first)].sort((a, b) => silent(a) - silent(b));
  }

  async #verifyOn(client, request, deadline) {
    const [result] = (await this.#call(client, "Verify", request, deadline)).results;
    if (!result) throw new NotComputed("the server gave no result", false);
    if (result.error) throw new NotComputed(result.error.message, result.error.retryable);
    if (!followsFromHash(request.items[0], result)) throw new NotComputed("the server's verdict does not follow from its hash", false);
    return { verdict: VERDICTS[result.verdict], hash: result.hash.toString("hex"), isBlock: result.meets_block_difficulty };
  }

  #call(client, method, request, deadline) {
    return new Promise((resolve, reject) => {
      client[method](request, this.#metadata, { deadline }, (error, response) => {
        if (error?.code === grpc.status.DEADLINE_EXCEEDED) this.#silentAt.set(client, Date.now());
        if (error) reject(new NotComputed(`${client.getChannel().getTarget()}: ${error.details}`, worthRetrying(error)));
        else resolve(response);
      });
    });
  }
}

/** @param {string[]} argv @returns {Promise<number>} The exit status: 0 valid, 1 invalid, 2 no verdict. */
async function main([servers = "127.0.0.1:39094", seedHash, blob, difficulty, blockDifficulty, claimedHash]) {
  const { RXHASH_CLIENT_TOKEN: token, RXHASH_CLIENT_ALLOW_INSECURE: insecure } = process.env;
  let verifier;
  try {
    verifier = new Verifier(servers.split(","), { token, allowInsecure: insecure === "true" });
    const { verdict, hash, isBlock } = await verifier.verify({ seedHash, blob, difficulty, blockDifficulty, claimedHash });
    console.log(verdict, hash, isBlock ? "block" : "-");
    return verdict === "valid" ? 0 : 1;
  } catch (error) {
    console.error(`error: ${error.message}`);
    return 2;
  } finally {
    verifier?.close();
  }
}

module.exports = { NotComputed, Verifier };
if (require.main === module) main(process.argv.slice(2)).then((status) => (process.exitCode = status));
