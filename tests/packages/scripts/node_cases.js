// Usage: node_cases.js CASE SERVER. Each case is a program of a user's, which fails by throwing.
"use strict";

const assert = require("node:assert/strict");
const cluster = require("node:cluster");
const { once } = require("node:events");
const fs = require("node:fs/promises");
const { Worker, isMainThread, parentPort } = require("node:worker_threads");
const { Client, Engine, RxHashError } = require("rxhash");

const [KEY, BLOB] = [Buffer.from("test key 000"), Buffer.from("This is a test")];
const HASH = Buffer.from("639183aae1bf4c9a35884cb46b09cad9175f04efd7684e7262a0ac1c2f0b4e3f", "hex");
const [caseName, server] = process.argv.slice(2);

const both = async () => [await Engine.open({ device: "cpu" }), await Client.connect(server)];
const searchForEver = (rx, signal) => rx.search(KEY, BLOB, { difficulty: 2n ** 127n, nonceOffset: 0, signal }).next();

async function* stalls() {
  yield BLOB;
  await new Promise(() => {});
}

const cases = {
  async values() {
    assert.equal((await import("rxhash")).Engine, Engine);
    const rx = await Engine.open({ device: "cpu" });
    assert.deepEqual(Object.keys(rx.devices), ["cpu"]);
    assert.deepEqual(await rx.hash(new Uint8Array(KEY), Buffer.concat([KEY, BLOB]).subarray(KEY.length)), HASH);
    assert.ok(process.resourceUsage().maxRSS < 400 << 10);
    assert.equal((await rx.verify(KEY, BLOB, { difficulty: 4n })).reachedDifficulty, 4n);
    await assert.rejects(rx.verify(KEY, BLOB, { difficulty: 0n }), RxHashError);
    await assert.rejects(rx.verify(KEY, BLOB, { difficulty: 1n, claimed_hash: HASH }), TypeError);
    const inheritsClaim = Object.assign(Object.create({ claimedHash: HASH }), { difficulty: 1n });
    await assert.rejects(rx.verify(KEY, BLOB, inheritsClaim), TypeError);

    function* reusedBuffer() {
      const buffer = Buffer.from(BLOB);
      yield buffer;
      yield buffer.fill(0);
    }
    const matches = [];
    for await (const hash of rx.hashMany(KEY, reusedBuffer())) matches.push(hash.equals(HASH));
    assert.deepEqual(matches, [true, false]);
    assert.ok(!Object.keys(require.cache).some((path) => path.includes("grpc")));
  },

  // The searches never end, and outnumber libuv's threads. If they held those or the loop, the file could not be read.
  async neverBlocksAndAborts() {
    for (const rx of await both()) {
      const controller = new AbortController();
      const { signal } = controller;
      const stalled = rx.hashMany(KEY, stalls(), { signal });
      assert.deepEqual((await stalled.next()).value, HASH);
      const waits = [stalled.next(), ...Array.from({ length: 12 }, () => searchForEver(rx, signal))];
      assert.deepEqual(await rx.hash(KEY, BLOB), HASH);
      assert.ok((await fs.readFile(__filename)).length > 0);
      waits.push(rx.hash(KEY, BLOB, { signal }));
      controller.abort();
      await Promise.all(
        [...waits, rx.hash(KEY, BLOB, { signal })].map((it) => assert.rejects(it, { name: "AbortError" })),
      );

      const search = assert.rejects(searchForEver(rx), { code: "closed" });
      assert.deepEqual(await rx.hash(KEY, BLOB), HASH);
      await Promise.all([rx.close(), search]);
    }
  },

  // The worker is terminated in the middle of its searches.
  async workerThreads() {
    const all = await both();
    if (!isMainThread) {
      all.forEach((rx) => searchForEver(rx));
      return parentPort.postMessage(await Promise.all(all.map((rx) => rx.hash(KEY, BLOB))));
    }
    const worker = new Worker(__filename, { argv: [caseName, server] });
    const [hashes] = await once(worker, "message");
    assert.deepEqual(Buffer.concat(hashes), Buffer.concat([HASH, HASH]));
    await worker.terminate();
    for (const rx of all)
      await assert.rejects(rx.hash(KEY, BLOB, { algorithm: "rx/9" }), { code: "unknown_algorithm" });
  },

  // The worker calls process.exit() in the middle of its searches, and the primary ends with everything open.
  async clusterAndExit() {
    const all = await both();
    if (cluster.isPrimary) return assert.deepEqual(await once(cluster.fork(), "exit"), [7, null]);
    all.forEach((rx) => searchForEver(rx));
    for (const rx of all) assert.deepEqual(await rx.hash(KEY, BLOB), HASH);
    process.exit(7);
  },
};

// A promise that is never settled would let the program end in silence.
cases[caseName]().then(() => isMainThread && console.log("done"));
