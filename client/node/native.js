// The addon, and the shapes of what passes to and from it.
"use strict";

/** @import { Match, Result } from "./index.js" */
/** @import { Item } from "./items.js" */

/** @template T @typedef {Promise<{code: string, message: string, value: T}>} Outcome The code is "ok" for success. */

/**
 * @typedef {{engine: number, call: number, items: Item[], bulk: boolean, device: number, mode: number,
 *   timeoutMs: number}} NativeCall
 * @typedef {{name: string, nonceOffset: number | null, byCommitment: boolean, bigEndian: boolean}} Algorithm
 * @typedef {{name: string, model: string, inService: boolean, checksOnly: boolean, fullBatchSize: number}} Device
 *
 * @typedef {object} Addon
 * @property {(given: {engine: number, device: number, mode: number, threads: number, gpus?: string,
 *   memoryBytes: number, gpuMemoryBytes: number}) => Outcome<null>} open
 * @property {(given: {engine: number}) => Outcome<null>} close
 * @property {(given: {path: string}) => Outcome<null>} loadAlgorithmFile
 * @property {(given: {engine: number}) => Device[]} devices
 * @property {(given: {call: number}) => void} cancel
 * @property {(given: NativeCall) => Outcome<(Buffer | null)[]>} hash
 * @property {(given: NativeCall) => Outcome<(Result | null)[]>} verify
 * @property {(given: NativeCall & {offset?: number, first: number, count: number}) => Outcome<Match[]>} search
 * @property {(given: NativeCall & {pin: boolean, pinSeconds: number, wait: boolean}) => Outcome<null>} prepareKey
 * @property {(given: NativeCall) => Outcome<null>} releaseKey
 * @property {(given: {name: string}) => Algorithm | null} findAlgorithm Among the built-in ones, in any spelling.
 * @property {(given: {data: Buffer, hash: Buffer}) => Buffer} commitment
 * @property {(given: {block: Buffer}) => {id: Buffer, height: number, hashingBlob: Buffer, algorithm: string} | null} readBlock
 */

const path = require("node:path");

/** @type {Addon} */
const addon = require(path.join(__dirname, "native/rxhash.node"));

module.exports = { addon };
