// Reads a caller's arguments into the items that both back ends take.
//
// A value of the wrong type is the program's mistake, and throws TypeError. So is an unknown option: a misspelled
// claimedHash would otherwise let a false claim pass. A wrong value may have come from a miner, and throws RxHashError.
"use strict";

const { isUint8Array } = require("node:util/types");
const { RxHashError, invalid } = require("./errors.js");
const { addon } = require("./native.js");

/**
 * @typedef {bigint | Buffer} Bound A difficulty, or the 32 big-endian bytes of the largest value that passes.
 * @typedef {{algorithm: string, key: Buffer, data: Buffer, isBlock: boolean, bound?: Bound, blockBound?: Bound,
 *   claimedHash?: Buffer}} Item The algorithm is empty for the default.
 * @typedef {{item: Item, offset?: number, first: number, count: number}} NonceRange
 * @typedef {{item: Item, pin: boolean, pinSeconds: number, dataset: boolean, wait: boolean}} KeyRequest
 * @typedef {Record<string, unknown>} Options
 */

const NONCE_END = 2 ** 32;

/**
 * Only an object's own fields are read, so an instance of a class could lose a claim that comes from a getter.
 * @template T @param {T} given @returns {T}
 */
function options(given) {
  const isObject = typeof given === "object" && given !== null;
  if (isObject && Object.getPrototypeOf(Object.getPrototypeOf(given) ?? Object.prototype) === null) return given;
  throw new TypeError("give a plain object that has a difficulty or a target");
}

/** @param {object} unknown What is left of some options after the known ones. */
function nothingElse(unknown) {
  for (const name of Object.keys(unknown)) throw new TypeError(`there is no option ${name}`);
}

/** Copies them, since their owner may change them before they are hashed. @param {string} name @param {unknown} value */
function bytes(name, value) {
  if (isUint8Array(value)) return Buffer.from(value);
  throw new TypeError(`${name} must be a Buffer or a Uint8Array, not ${value === null ? "null" : typeof value}`);
}

/** @param {string} name @param {unknown} value @param {number} least @param {number} most */
function integer(name, value, least, most) {
  if (typeof value !== "number" || !Number.isInteger(value)) throw new TypeError(`${name} must be a whole number`);
  if (value < least || value > most) throw invalid(`${name} must be from ${least} to ${most}`);
  return value;
}

/** @param {string} name @param {unknown} value */
function flag(name, value) {
  if (typeof value !== "boolean") throw new TypeError(`${name} must be true or false`);
  return value;
}

/** @param {unknown} name */
function algorithmName(name) {
  if (name === undefined) return "";
  if (typeof name !== "string") throw new TypeError("algorithm must be a string");
  if (/^[!-~]{1,64}$/.test(name)) return name;
  throw new RxHashError("unknown_algorithm", `unknown algorithm ${JSON.stringify(name.slice(0, 64))}`);
}

/** @param {string} name @param {unknown} value */
function readDifficulty(name, value) {
  if (typeof value === "string") {
    if (!/^(\d{1,80}|0x[\da-f]{1,80})$/i.test(value)) {
      throw invalid(
        `${name} ${JSON.stringify(value.slice(0, 48))} is not a whole number in decimal, or in hex after 0x`,
      );
    }
  } else if (typeof value !== "bigint" && !Number.isSafeInteger(value)) {
    throw new TypeError(
      `${name} must be a BigInt, a string, or a whole number below 2^53, past which numbers are rounded`,
    );
  }
  const difficulty = BigInt(/** @type {bigint | number | string} */ (value));
  if (difficulty < 1n || difficulty >> 128n) throw invalid(`${name} must be from 1 to 2^128 - 1`);
  return difficulty;
}

/** @param {Buffer} bytes @param {boolean} bigEndian */
const numberOf = (bytes, bigEndian) =>
  BigInt(`0x${(bigEndian ? bytes : Buffer.from(bytes).reverse()).toString("hex")}`);

/** @param {string} name @param {unknown} value @param {string} algorithm @returns {Bound} */
function readTarget(name, value, algorithm) {
  // Buffer.from alone would stop at the first bad digit.
  if (typeof value === "string" && (value.length % 2 !== 0 || !/^[\da-f]+$/i.test(value))) {
    throw invalid(`${name} is not whole bytes of hex`);
  }
  const target = typeof value === "string" ? Buffer.from(value, "hex") : bytes(name, value);
  // Stratum's eight digits would otherwise pass for an 8-byte target, of a difficulty under 6.
  if (typeof value !== "string" && /^[\da-f]{8,}$/i.test(Buffer.from(target).toString("latin1"))) {
    throw invalid(`the bytes of ${name} are hex digits; give hex as a string`);
  }
  if (target.length === 32) return target;
  if (target.length !== 4 && target.length !== 8) {
    throw invalid(`${name} has ${target.length} bytes; stratum's has 4 or 8, and a whole one has 32`);
  }
  // YadaCoin's pools write a 64-bit number, where the others write its bytes from the least significant.
  const isNumber = algorithm !== "" && addon.findAlgorithm({ name: algorithm })?.name === "rx/yada";
  const divisor = numberOf(target, isNumber);
  if (divisor === 0n) throw invalid(`${name} is zero`);
  return ((1n << BigInt(isNumber ? 64 : 8 * target.length)) - 1n) / divisor;
}

/** @param {[string, string]} names @param {unknown} difficulty @param {unknown} target @param {string} algorithm */
function readBound([difficultyName, targetName], difficulty, target, algorithm) {
  if (target === undefined) return difficulty === undefined ? undefined : readDifficulty(difficultyName, difficulty);
  if (difficulty !== undefined) throw invalid(`give a ${difficultyName} or a ${targetName}, not both`);
  return readTarget(targetName, target, algorithm);
}

/** @param {unknown} key @param {unknown} blob @param {Options} given @returns {Item} */
function input(key, blob, { algorithm, ...unknown }) {
  nothingElse(unknown);
  return { algorithm: algorithmName(algorithm), key: bytes("key", key), data: bytes("blob", blob), isBlock: false };
}

/** @param {unknown} key @param {unknown} blob @param {Options} given @returns {Item} */
function share(key, blob, { difficulty, target, claimedHash, blockDifficulty, blockTarget, ...rest }) {
  const item = input(key, blob, rest);
  item.bound = readBound(["difficulty", "target"], difficulty, target, item.algorithm);
  if (item.bound === undefined) throw invalid("give a difficulty or a target");
  item.blockBound = readBound(["blockDifficulty", "blockTarget"], blockDifficulty, blockTarget, item.algorithm);
  if (claimedHash !== undefined) {
    item.claimedHash = bytes("claimedHash", claimedHash);
    if (item.claimedHash.length !== 32) throw invalid(`claimedHash has ${item.claimedHash.length} bytes, not 32`);
  }
  return item;
}

/** @param {unknown} key @param {unknown} data @param {Options} given @returns {Item} */
function block(key, data, { difficulty, ...unknown }) {
  nothingElse(unknown);
  const bound = readDifficulty("difficulty", difficulty);
  return { algorithm: "", key: bytes("key", key), data: bytes("block", data), isBlock: true, bound };
}

/** @param {unknown} given A share or a block of verifyMany. */
function proof(given) {
  const { key, blob, block: whole, ...rest } = /** @type {Options} */ (options(given));
  if (whole === undefined) return share(key, blob, rest);
  if (blob !== undefined) throw new TypeError("give a blob or a block, not both");
  return block(key, whole, rest);
}

/** @param {unknown} key @param {unknown} blob @param {Options} given @returns {NonceRange} */
function range(key, blob, { firstNonce = 0, nonceCount, nonceOffset, difficulty, target, algorithm, ...unknown }) {
  nothingElse(unknown);
  const first = integer("firstNonce", firstNonce, 0, NONCE_END - 1);
  const count = nonceCount === undefined ? NONCE_END - first : integer("nonceCount", nonceCount, 1, NONCE_END);
  if (first + count > NONCE_END) throw invalid("firstNonce and nonceCount reach past the last nonce, 2^32 - 1");
  const offset = nonceOffset === undefined ? undefined : integer("nonceOffset", nonceOffset, 0, 2 ** 31 - 1);
  return { item: share(key, blob, { difficulty, target, algorithm }), offset, first, count };
}

/** @param {unknown} key @param {Options} given @returns {KeyRequest} */
function keyRequest(key, { pin = false, pinSeconds, dataset = false, wait = true, ...rest }) {
  const seconds = pinSeconds === undefined ? 0 : integer("pinSeconds", pinSeconds, 1, NONCE_END - 1);
  return {
    item: input(key, Buffer.alloc(0), rest),
    pin: flag("pin", pin) || seconds > 0,
    pinSeconds: seconds,
    dataset: flag("dataset", dataset),
    wait: flag("wait", wait),
  };
}

/** @param {unknown} value @returns {number} Zero for none. */
const timeout = (value) => (value === undefined ? 0 : integer("timeoutMs", value, 1, 2 ** 31 - 1));

module.exports = {
  block,
  bytes,
  flag,
  input,
  integer,
  keyRequest,
  nothingElse,
  numberOf,
  options,
  proof,
  range,
  share,
  timeout,
};
