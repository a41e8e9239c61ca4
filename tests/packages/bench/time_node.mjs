// As binding_baseline.cc, through the npm package.
import { Engine } from "rxhash";

async function medianSeconds(count, work) {
  const times = [];
  while (times.length < count) {
    const start = performance.now();
    await work();
    times.push((performance.now() - start) / 1000);
  }
  return times.sort((a, b) => a - b)[count >> 1];
}

const [device, mode, callCount, batchSize] = process.argv.slice(2);
const key = Buffer.alloc(32);
const blobs = Array.from({ length: Number(batchSize) }, () => Buffer.alloc(76));
blobs.forEach((blob, number) => blob.writeUInt32LE(number));
const rx = await Engine.open({ device, mode });
await rx.prepareKey(key, { dataset: mode === "fast" });

const falseClaim = { difficulty: 2n ** 64n, claimedHash: key, algorithm: "rx/2" };
console.log(await medianSeconds(callCount, () => rx.verify(key, blobs[0], falseClaim)));
console.log(await medianSeconds(callCount, () => rx.hash(key, blobs[0])));
const batchSeconds = await medianSeconds(3, async () => {
  const hashes = [];
  for await (const hash of rx.hashMany(key, blobs)) hashes.push(hash);
});
console.log(blobs.length / batchSeconds);
await rx.close();
