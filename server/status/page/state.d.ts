// /status/state.json, which status.cc and history.cc write. It is for this page alone, and may change in any release.
// The page reads no more of `info` than is listed here. rxhash.proto describes it, and its empty strings are left out.

export interface State {
  info: Info;
  keys: { count: number; listed: Key[] };
  history: History;
}

export interface Info {
  version: string;
  state: string;
  uptime: { seconds: number };
  devices: Device[];
  queues: Queue[];
  problems: Problem[];
}

export interface Problem {
  code: string;
  message: string;
  advice: string;
}

export interface Device {
  name: string;
  model?: string;
  state: string;
  standby: boolean;
  worker_count: number;
  best_mode: string;
  key_memory_used_bytes: number;
  key_memory_limit_bytes: number;
  hash_count: number;
  mismatch_count: number;
}

export interface Queue {
  priority: string;
  hash_count: number;
  size_bytes: number;
  max_hash_count: number;
  max_size_bytes: number;
}

export type KeyState = "waiting" | "building" | "ready" | "failed";

export interface Key {
  algorithms: string[];
  state: KeyState;
  failure: string;
  pinned: boolean;
  hash_count: number;
  idle_seconds: number;
  copies: { device: string; mode: string; state: KeyState; progress: number }[];
}

/** Each column has a value for each point of the plots, oldest first. */
export type Columns = Record<string, (number | null)[] | undefined>;

export interface History {
  /** Of each point, in seconds. */
  uptime: number[];
  /** A second, by device. */
  hashes: Columns;
  /** A second, by verdict, and "error". */
  verdicts: Columns;
  /** "median" and "p99", in seconds. Null where no call ended. */
  latency: Columns;
  /** By device, at the last point. */
  busy_workers: Record<string, number | undefined>;
  /** How far back `recent` counts: a minute, unless the server is younger. */
  recent_seconds: number;
  clients: { name: string; total: ClientCounts; recent: ClientCounts }[];
}

export interface ClientCounts {
  requests: number;
  refusals: number;
  items: number;
  valid: number;
  low_difficulty: number;
  hash_mismatch: number;
}
