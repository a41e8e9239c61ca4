// gRPC's part of Client: the connections, which server gets a call, and when it is sent again.
"use strict";

const net = require("node:net");
const path = require("node:path");
const { checkServerIdentity } = require("node:tls");
const grpc = require("@grpc/grpc-js");
const protoLoader = require("@grpc/proto-loader");
const { eachServer } = require("./addresses.js");
const { RxHashError } = require("./errors.js");

/** @import { Address, ClientSettings } from "./addresses.js" */
/** @import { Call } from "./session.js" */

/** @typedef {Record<string, any>} Message One of rxhash.proto, with that file's names. Its integers are strings. */
/** @template T @typedef {(server: Server, timeoutMs: number) => Promise<T>} Attempt One try, which may have Infinity. */

// Without keepCase, claimed_hash and block_difficulty would be dropped in silence.
const METHODS = /** @type {protoLoader.ServiceDefinition} */ (
  protoLoader.loadSync(path.join(__dirname, "../../proto/rxhash/v1/rxhash.proto"), {
    keepCase: true,
    enums: String,
    longs: String,
    defaults: true,
  })["rxhash.v1.RxHashService"]
);

// How long a server has for a single share at first, if there is another to ask. A new key is built within this.
const FIRST_PATIENCE_MS = 5000;
const SILENCE_MEMORY_MS = 30_000;

const CHANNEL_OPTIONS = {
  "grpc.primary_user_agent": "rxhash",
  "grpc.service_config": JSON.stringify({ loadBalancingConfig: [{ round_robin: {} }] }), // Over the addresses of one name.
  "grpc.service_config_disable_resolution": 1,
  "grpc.enable_http_proxy": 0,
  "grpc.use_local_subchannel_pool": 1,
  "grpc.max_receive_message_length": 256 << 20,
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 2000,
  // Pings find a server that has vanished without closing its connection.
  "grpc.keepalive_time_ms": 20_000,
};

// The server's reasons whose names are the package's codes too.
const SHARED_CODES = new Set(
  `unknown_algorithm malformed_block unsupported_block no_such_device mode_unavailable key_does_not_fit
   out_of_memory device_failed cancelled unauthenticated permission_denied`.split(/\s+/),
);
const RENAMED_CODES = new Map([
  ["queue_full", "busy"],
  ["shutting_down", "unavailable"],
  ["deadline_exceeded", "timed_out"],
]);

/** The package's code for an ErrorReason, given without its prefix. @param {string} reason */
function codeOf(reason) {
  const name = reason.toLowerCase();
  if (SHARED_CODES.has(name)) return name;
  if (/^too_|_too_long$/.test(name)) return "too_long";
  if (/^(invalid_|algorithm_mismatch$|malformed_request$)/.test(name)) return "invalid_argument";
  return RENAMED_CODES.get(name) ?? "internal";
}

/** The connection to one address. */
class Server {
  silentAt = -Infinity;
  #client;
  #token;

  /** @param {Address} address @param {ClientSettings} settings */
  constructor(address, { tls, token }) {
    this.address = address;
    this.#token = token;
    const name = tls?.serverName ?? address.host;
    const credentials = tls
      ? grpc.credentials.createSsl(tls.ca, tls.key, tls.cert, {
          checkServerIdentity: (_, it) => checkServerIdentity(name, it),
        })
      : grpc.credentials.createInsecure();
    this.#client = new grpc.Client(address.target, credentials, {
      ...CHANNEL_OPTIONS,
      "grpc.default_authority": net.isIPv6(name) ? `[${name}]` : name,
      // Only the name in TLS's greeting, which Node.js does not allow to be an IP address.
      "grpc.ssl_target_name_override": net.isIP(name) ? "rxhashd" : name,
    });
  }

  /**
   * The responses to one request. On the wire a method with one response is a stream of one.
   * @param {Call} call @param {string} method @param {Message} request @param {number} timeoutMs
   * @returns {Promise<Message[]>}
   */
  async ask(call, method, request, timeoutMs) {
    call.checkWanted();
    const { path, requestSerialize, responseDeserialize } = METHODS[method];
    const metadata = new grpc.Metadata();
    if (this.#token) metadata.set("authorization", `Bearer ${this.#token}`);
    const options = { deadline: Math.ceil(Date.now() + timeoutMs) };
    const stream = this.#client.makeServerStreamRequest(
      path,
      requestSerialize,
      responseDeserialize,
      request,
      metadata,
      options,
    );
    try {
      const responses = await call.stoppedBy(
        () => stream.cancel(),
        () => stream.toArray(),
      );
      return responses;
    } catch (error) {
      call.checkWanted();
      throw this.#errorOf(/** @type {grpc.ServiceError} */ (error));
    }
  }

  close() {
    this.#client.close();
  }

  /** @param {grpc.ServiceError} error */
  #errorOf({ code, details, metadata }) {
    const [status, message] = [grpc.status[code] ?? "UNKNOWN", `${this.address.text}: ${details}`];
    if (status === "DEADLINE_EXCEEDED") {
      this.silentAt = performance.now();
      return new RxHashError("timed_out", message);
    }
    const [reason] = metadata?.get("rxhash-reason") ?? [];
    if (reason) {
      return new RxHashError(codeOf(String(reason)), message, status === "UNAVAILABLE");
    }
    // A proxy whose server dies in mid-answer resets the stream, which gRPC reports with one of the last three.
    if (["UNAVAILABLE", "INTERNAL", "CANCELLED", "UNKNOWN"].includes(status))
      return new RxHashError("unavailable", message);
    return new RxHashError(status === "RESOURCE_EXHAUSTED" ? "too_long" : codeOf(status), message);
  }
}

class Servers {
  #settings;
  #servers;
  #turn = 0;

  /** @param {ClientSettings} settings */
  constructor(settings) {
    this.#settings = settings;
    this.#servers = settings.addresses.map((address) => new Server(address, settings));
  }

  /**
   * Tries the servers in turn, and pauses after each round, until one succeeds or the error is final.
   * @template T @param {Call} call @param {Attempt<T>} attempt @param {boolean} bulk
   */
  async onAny(call, attempt, bulk) {
    const timeoutMs = this.#settings.timeoutMs || Infinity;
    const deadline = performance.now() + timeoutMs;
    const count = this.#servers.length;
    let giveUpAt = deadline;
    // A frozen server must leave time for the others.
    let patienceMs = count > 1 && !bulk ? Math.min(FIRST_PATIENCE_MS, timeoutMs / count) : Infinity;
    for (let pauseMs = 20; ; pauseMs = Math.min(2 * pauseMs, 1000), patienceMs *= 2) {
      let failure;
      for (const server of this.#inTurn()) {
        try {
          return await attempt(server, Math.min(patienceMs, deadline - performance.now()));
        } catch (error) {
          if (!(error instanceof RxHashError && error.retryable) || performance.now() >= deadline) throw error;
          failure = error;
        }
      }
      giveUpAt = Math.min(giveUpAt, performance.now() + this.#settings.retryForMs);
      if (performance.now() + pauseMs >= giveUpAt) throw failure;
      await call.sleep(pauseMs * (0.5 + Math.random() / 2));
    }
  }

  /**
   * Tries each server once, all at the same time. Without a timeout, a quick attempt still gets only 10 seconds.
   * @template T @param {Attempt<T>} attempt @param {boolean} quick @returns {Promise<(T | RxHashError)[]>}
   */
  async onEach(attempt, quick) {
    const timeoutMs = this.#settings.timeoutMs || (quick ? 10_000 : Infinity);
    /** @param {unknown} error */
    const asValue = (error) => (error instanceof RxHashError ? error : Promise.reject(error));
    /** @param {Server} named @param {Address} address */
    const tryOne = async (named, address) => {
      const server = address === named.address ? named : new Server(address, this.#settings);
      const outcome = attempt(server, timeoutMs).catch(asValue);
      return server === named ? outcome : outcome.finally(() => server.close());
    };
    /** @param {Server} named */
    const tryAll = async (named) => Promise.all((await eachServer(named.address)).map((it) => tryOne(named, it)));
    const outcomes = await Promise.all(
      this.#servers.map((named) => tryAll(named).catch(async (it) => [await asValue(it)])),
    );
    return outcomes.flat();
  }

  close() {
    for (const server of this.#servers) server.close();
  }

  /** Each round starts one server further on. A server that has lately been silent comes last. */
  #inTurn() {
    const first = this.#turn++ % this.#servers.length;
    /** @param {Server} server */
    const silence = (server) => Number(server.silentAt > performance.now() - SILENCE_MEMORY_MS);
    return [...this.#servers.slice(first), ...this.#servers.slice(0, first)].sort((a, b) => silence(a) - silence(b));
  }
}

module.exports = { Server, Servers, codeOf };
