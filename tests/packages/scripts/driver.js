// Usage: driver.js CLASS. Makes the calls that behaviour_test.py sends, one to a line, as driver.py does.
"use strict";

const fs = require("node:fs");
const readline = require("node:readline");
const { Client, Engine, RxHashError } = require("rxhash");

const camelCase = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
const snakeCase = (name) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
let readCount = 0;

function* endless(blob) {
  for (;;) {
    ++readCount;
    yield blob;
  }
}

function decode(_, value) {
  if (value?.constructor !== Object) return value;
  if ("$bytes" in value) return Buffer.from(value.$bytes, "hex");
  if ("$big" in value) return BigInt(value.$big);
  if ("$endless" in value) return endless(value.$endless);
  if ("$proof" in value) return value.$proof;
  if ("$tls" in value) {
    const [ca, cert, key] = ["ca", "certificate", "key"].map((it) => value.$tls[it] && fs.readFileSync(value.$tls[it]));
    return { ca, cert, key, serverName: value.$tls.serverName };
  }
  const rename = ([name, it]) => (/^(timeout|retry_for)$/.test(name) ? [`${name}_ms`, 1000 * it] : [name, it]);
  return Object.fromEntries(
    Object.entries(value)
      .map(rename)
      .map(([name, it]) => [camelCase(name), it]),
  );
}

function encode(value) {
  if (typeof value === "bigint") return String(value);
  if (Buffer.isBuffer(value)) return JSON.stringify(value.toString("hex"));
  if (Array.isArray(value)) return `[${value.map(encode)}]`;
  if (value instanceof RxHashError)
    return encode({ code: value.code, message: value.message, retryable: value.retryable });
  if (value instanceof TypeError) return encode({ code: "TypeError", message: value.message });
  if (value instanceof Error) throw value;
  if (typeof value !== "object" || value === null) return JSON.stringify(value ?? null);
  if (value.constructor.name === "Failure") {
    try {
      return encode({ mistakenFor: value.valid });
    } catch (failure) {
      return encode({ failure });
    }
  }
  return `{${Object.entries(value).map(([name, it]) => `"${snakeCase(name)}": ${encode(it)}`)}}`;
}

async function main() {
  const opened = {};
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const { object, method, arguments: given, options, take } = JSON.parse(line, decode);
    const reply = { values: [] };
    readCount = 0;
    try {
      if (method === "open") {
        opened[object] = await (process.argv[2] === "Engine"
          ? Engine.open(options)
          : Client.connect(...given, options));
      } else {
        const result = await opened[object][camelCase(method)](...given, options);
        for await (const value of result?.[Symbol.asyncIterator] ? result : [result]) {
          if (reply.values.push(value) === take) break;
        }
      }
    } catch (error) {
      reply.error = error;
    }
    console.log(encode({ ...reply, readCount }));
  }
}

main();
