// Verifies a share in this process, or on rxhashd: node verify_share.mjs [SERVER[,SERVER...]]
import { Client, Engine } from "rxhash";

const rx = await (process.argv[2] ? Client.connect(process.argv[2]) : Engine.open());
const [key, blob] = [Buffer.from("test key 000"), Buffer.from("This is a test")];
const share = await rx.verify(key, blob, { difficulty: 4n }); // Rejects with RxHashError if it could not compute.
console.log(share.verdict, share.hash.toString("hex"));
await rx.close();
