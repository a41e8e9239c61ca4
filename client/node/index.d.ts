/// <reference types="node" />

/** Up to 128 bits. A string is decimal, or hex after "0x". A number must be a safe integer. */
export type Difficulty = bigint | number | string;

/** As bytes or hex: stratum's 4 or 8 bytes, or the 32 big-endian bytes of the largest value that passes. */
export type Target = Uint8Array | string;

export interface CallOptions {
  /** Ends the call, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

export interface HashOptions extends CallOptions {
  /** By default "rx/0", Monero's. */
  algorithm?: string;
}

export type Goal = { difficulty: Difficulty; target?: undefined } | { target: Target; difficulty?: undefined };

export type ShareOptions = Goal & {
  /** What the miner says the hash is. */
  claimedHash?: Uint8Array;
  /** What the share must meet to be a block too. */
  blockDifficulty?: Difficulty;
  blockTarget?: Target;
  algorithm?: string;
};

/** A hashing blob that has its nonce in it. */
export type Share = { key: Uint8Array; blob: Uint8Array } & ShareOptions;

/** A whole Monero block. */
export interface Block {
  key: Uint8Array;
  block: Uint8Array;
  difficulty: Difficulty;
}

/** By default the range is from 0 to 2^32, and the nonce is where the algorithm's chain has it. */
export type SearchOptions = Goal & HashOptions & { firstNonce?: number; nonceCount?: number; nonceOffset?: number };

export interface KeyOptions extends HashOptions {
  /** Keep it until releaseKey. */
  pin?: boolean;
  /** Keep it for so long. */
  pinSeconds?: number;
  /** Build fast mode's dataset too. */
  dataset?: boolean;
  /** If false, resolve as soon as the build is queued. */
  wait?: boolean;
}

/** The verdict on a share or a block. Like every object it is truthy, so test `valid`. */
export interface Result {
  valid: boolean;
  verdict: "valid" | "low_difficulty" | "hash_mismatch";
  /** These three are null only if a claimed hash failed on its commitment, so that RandomX did not need to run. */
  hash: Buffer | null;
  commitment: Buffer | null;
  reachedDifficulty: bigint | null;
  meetsBlockDifficulty: boolean;
  /** These two are null unless a whole block was given. */
  blockId: Buffer | null;
  height: number | null;
  error?: undefined;
}

/** Takes a Result's place in verifyMany for a proof that could not be computed. Reading its verdict throws its error. */
export interface Failure {
  error: RxHashError;
}

export interface Match {
  nonce: number;
  hash: Buffer;
  reachedDifficulty: bigint;
}

/** Something could not be computed. It says nothing about whether a share is valid. */
export class RxHashError extends Error {
  constructor(code: string, message: string, retryable?: boolean);
  /** The cause, such as "malformed_block". */
  code: string;
  /** Whether the same call may succeed later. */
  retryable: boolean;
}

/** The methods of Engine and Client. Each rejects with RxHashError if it could not compute. */
export interface Hasher {
  /** The 32 bytes of RandomX's hash, from a CPU. */
  hash(key: Uint8Array, blob: Uint8Array, options?: HashOptions): Promise<Buffer>;

  verify(key: Uint8Array, blob: Uint8Array, options: ShareOptions & CallOptions): Promise<Result>;

  /** Judges the proof of work of a whole Monero block, and gives its id and height too. */
  verifyBlock(key: Uint8Array, block: Uint8Array, options: { difficulty: Difficulty } & CallOptions): Promise<Result>;

  /** The hash of each blob, in order. It reads a bounded number of them ahead, so `blobs` may be endless. */
  hashMany(
    key: Uint8Array,
    blobs: Iterable<Uint8Array> | AsyncIterable<Uint8Array>,
    options?: HashOptions,
  ): AsyncGenerator<Buffer, void>;

  /** As hashMany, for verdicts. A proof that could not be computed gives a Failure, and the rest go on. */
  verifyMany(
    proofs: Iterable<Share | Block> | AsyncIterable<Share | Block>,
    options?: CallOptions,
  ): AsyncGenerator<Result | Failure, void>;

  /** The nonces that meet the difficulty, in order. */
  search(key: Uint8Array, blob: Uint8Array, options: SearchOptions): AsyncGenerator<Match, void>;

  /** Builds a key ahead of its work, on every server of a Client. This is never required. */
  prepareKey(key: Uint8Array, options?: KeyOptions): Promise<void>;

  /** Unpins a key, and frees it as soon as no work needs it. */
  releaseKey(key: Uint8Array, options?: HashOptions): Promise<void>;

  /** Calls in progress reject with the code "closed". A program may also end without this. */
  close(): Promise<void>;
}

export interface EngineOptions {
  /** "any", the default, takes the CPU and every GPU. "gpu" fails if there is none. */
  device?: "any" | "cpu" | "gpu";
  /** A key gets a dataset, of 2 GiB, when its work pays for one ("auto"), never ("light") or always ("fast"). */
  mode?: "auto" | "light" | "fast";
  /** On the CPU. By default, one for each core. */
  threads?: number;
  /** Their numbers or UUIDs, with commas between them. By default, all. */
  gpus?: string;
  /** What keys may take. By default, half of the machine's memory and nearly all of a GPU's. */
  memoryBytes?: number;
  gpuMemoryBytes?: number;
  /** Files that describe further algorithms, as for rxhashd. */
  algorithmFiles?: string[];
  /** How long a call, or one batch of a stream, may take. */
  timeoutMs?: number;
}

/** Computes in this process, on the CPU and on any NVIDIA GPU. */
export interface Engine extends Hasher {
  /** The model of each device in service, by its name: "cpu", "gpu0", ... */
  readonly devices: Record<string, string>;
}
export const Engine: { prototype: Engine; open(options?: EngineOptions): Promise<Engine> };

/** PEM text, as in node:tls. Without `ca`, Node's own authorities are trusted. */
export interface TlsOptions {
  ca?: string | Uint8Array;
  /** With `key`, our identity for mutual TLS. */
  cert?: string | Uint8Array;
  key?: string | Uint8Array;
  /** What a server's certificate must name. By default, the host of its address. */
  serverName?: string;
}

export interface ClientOptions {
  tls?: TlsOptions | boolean;
  /** A bearer token. Beyond this machine it needs `tls`, or `allowInsecure`. */
  token?: string;
  allowInsecure?: boolean;
  /** How long a call, or one batch of a stream, may take with all its tries. */
  timeoutMs?: number;
  /** How long a call is tried again while every server is full or gone. By default, a minute. */
  retryForMs?: number;
}

/** Calls rxhashd servers, and checks each answer against its request. */
export type Client = Hasher;
export const Client: {
  prototype: Client;
  /** Each server is HOST:PORT or unix:PATH, and calls go round them. Rejects unless one of them answers. */
  connect(servers?: string | string[], options?: ClientOptions): Promise<Client>;
};
