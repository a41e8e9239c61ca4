// A user's TypeScript, which is only compiled.
import { Client, Engine, RxHashError, type Hasher } from "rxhash";

const rx: Hasher = Math.random() < 0.5 ? await Engine.open({ mode: "light" }) : await Client.connect(["unix:rx.sock"]);
const key = Buffer.alloc(32);
const digest: Buffer = await rx.hash(key, key, { signal: AbortSignal.timeout(1) });
const valid: boolean = (await rx.verify(key, key, { difficulty: 120000n, claimedHash: digest })).valid;
// @ts-expect-error: a share needs a difficulty or a target.
await rx.verify(key, key, { claimedHash: digest });
for await (const result of rx.verifyMany([{ key, blob: key, target: "b88d0600" }])) {
  // @ts-expect-error: it may be a failure.
  console.log(result.valid);
  console.log(result.error ? (result.error satisfies RxHashError).code : result.valid === valid);
}
