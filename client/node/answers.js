// Checks a server's answers against their requests, as client/sdk/answers.cc does.
//
// Only the hash is taken on trust. The verdict, the commitment, the difficulty reached and a block's id must all follow
// from that hash and from what was sent. An answer that does not throws an RxHashError with the code "unsound_answer".
"use strict";

const { RxHashError } = require("./errors.js");
const { numberOf } = require("./items.js");
const { addon } = require("./native.js");

/** @import { Match, Result } from "./index.js" */
/** @import { Bound, Item, NonceRange } from "./items.js" */
/** @import { Algorithm } from "./native.js" */
/** @import { Message } from "./servers.js" */

const LARGEST = (1n << 256n) - 1n;
const LARGEST_DIFFICULTY = (1n << 128n) - 1n;

/** @param {unknown} holds @param {string} contradiction @returns {asserts holds} */
function expect(holds, contradiction) {
  if (!holds) throw new RxHashError("unsound_answer", `the server's answer is unsound: ${contradiction}`);
}

/** @param {Algorithm} rule @param {Buffer} hash @param {Buffer} commitment */
const valueOf = (rule, hash, commitment) => numberOf(rule.byCommitment ? commitment : hash, rule.bigEndian);

/** @param {bigint} value @param {Bound | undefined} bound */
function meets(value, bound) {
  if (bound === undefined) return false;
  return typeof bound === "bigint" ? value * bound <= LARGEST : value <= numberOf(bound, true);
}

/** @param {bigint} value @param {Message} answer */
function checkReached(value, answer) {
  const quotient = LARGEST / (value || 1n);
  const reached = quotient < LARGEST_DIFFICULTY ? quotient : LARGEST_DIFFICULTY;
  expect(answer.reached_difficulty === String(reached), "the difficulty reached is not that of the hash");
  return reached;
}

/**
 * Only the server knows the rule of an algorithm from its own files. There, the answer must hold under some rule.
 * @template T @param {string} name @param {(rule: Algorithm) => T} check
 */
function underRuleOf(name, check) {
  const known = addon.findAlgorithm({ name: name || "rx/0" });
  if (known) return check(known);
  const plain = { name, nonceOffset: null, byCommitment: false, bigEndian: false };
  for (const change of [{ bigEndian: true }, { byCommitment: true }, { byCommitment: true, bigEndian: true }]) {
    try {
      return check({ ...plain, ...change });
    } catch (error) {
      if (!(error instanceof RxHashError)) throw error;
    }
  }
  return check(plain);
}

/** @param {Message} answer @returns {Buffer} A copy, which does not keep the whole response alive. */
function readHash(answer) {
  expect(answer.hash.length === 32, "the hash is missing or is not 32 bytes");
  return Buffer.from(answer.hash);
}

/** Without the input, only its length can be checked. @param {Algorithm} rule @param {Buffer | null} data @param {Message} answer */
function checkCommitment(rule, data, answer) {
  const commitment = data ? addon.commitment({ data, hash: readHash(answer) }) : Buffer.from(answer.commitment);
  if (rule.byCommitment || answer.commitment.length > 0) {
    const isRight = commitment.length === 32 && commitment.equals(Buffer.from(answer.commitment));
    expect(isRight, "the commitment is not that of the input and its hash");
  }
  return commitment;
}

/** @param {Buffer} bytes @param {Message | null} said */
function checkBlock(bytes, said) {
  const block = addon.readBlock({ block: bytes });
  expect(block, "it judges a block that this client cannot read");
  const isSame =
    said?.algorithm === block.algorithm &&
    Number(BigInt.asUintN(64, BigInt(said.height))) === block.height &&
    block.id.equals(Buffer.from(said.id)) &&
    block.hashingBlob.equals(Buffer.from(said.hashing_blob));
  expect(isSame, "it describes another block than the one that was sent");
  return block;
}

/** @param {Message} answer @param {Item} item @returns {Result} */
function readVerdict(answer, item) {
  const block = item.isBlock ? checkBlock(item.data, answer.block) : null;
  const [data, claim] = [block?.hashingBlob ?? item.data, item.claimedHash];
  const ofBlock = { blockId: block?.id ?? null, height: block?.height ?? null };
  const said = String(answer.verdict).replace("VERDICT_", "").toLowerCase();

  return underRuleOf(block?.algorithm ?? item.algorithm, (rule) => {
    // A server need not run RandomX for a claim whose own commitment misses the difficulty.
    if (answer.hash.length === 0 && said === "low_difficulty" && rule.byCommitment && claim) {
      const isMet = meets(valueOf(rule, claim, addon.commitment({ data, hash: claim })), item.bound);
      expect(!isMet && !answer.meets_block_difficulty, "it rejects a claim without having hashed");
      const nothing = { hash: null, commitment: null, reachedDifficulty: null, meetsBlockDifficulty: false };
      return { valid: false, verdict: said, ...nothing, ...ofBlock };
    }

    const [hash, commitment] = [readHash(answer), checkCommitment(rule, data, answer)];
    const value = valueOf(rule, hash, commitment);
    /** @type {Result["verdict"]} */
    let verdict = meets(value, item.bound) ? "valid" : "low_difficulty";
    if (claim && !claim.equals(hash)) verdict = "hash_mismatch";
    expect(said === verdict, `it says ${said}, but its own hash gives ${verdict}`);
    const valid = verdict === "valid";
    const meetsBlockDifficulty = valid && meets(value, item.blockBound);
    expect(answer.meets_block_difficulty === meetsBlockDifficulty, "its block flag does not follow from its hash");
    const reachedDifficulty = checkReached(value, answer);
    return { valid, verdict, hash, commitment, reachedDifficulty, meetsBlockDifficulty, ...ofBlock };
  });
}

/** @param {NonceRange} part @param {number} nonce @param {Message} answer @returns {Match} */
function readMatch({ item, offset: givenOffset }, nonce, answer) {
  return underRuleOf(item.algorithm, (rule) => {
    const offset = givenOffset ?? rule.nonceOffset;
    let data = null;
    if (offset !== null) {
      expect(offset + 4 <= item.data.length, "the input has no room for a nonce");
      data = Buffer.from(item.data);
      data.writeUInt32LE(nonce, offset);
    }
    const hash = readHash(answer);
    const value = valueOf(rule, hash, checkCommitment(rule, data, answer));
    expect(meets(value, item.bound), `the hash of nonce ${nonce} misses the difficulty`);
    return { nonce, hash, reachedDifficulty: checkReached(value, answer) };
  });
}

/** @param {NonceRange} part @param {Message[]} responses */
function readMatches(part, responses) {
  const matches = [];
  const end = part.first + part.count;
  let least = part.first;
  for (const response of responses) {
    const next = Number(response.next_nonce);
    for (const answer of response.results) {
      const nonce = Number(answer.nonce);
      expect(least <= nonce && nonce < Math.min(next, end), `nonce ${nonce} is repeated, out of order or out of range`);
      matches.push(readMatch(part, nonce, answer));
      least = nonce + 1;
    }
    expect(least <= next && next <= end, "next_nonce goes back, or past the end of the range");
    least = next;
  }
  if (least !== end) throw new RxHashError("unavailable", `the server's stream ended before nonce ${least}`);
  expect(part.item.bound !== 1n || matches.length === part.count, "some hashes are left out");
  return matches;
}

module.exports = { expect, readHash, readMatches, readVerdict };
