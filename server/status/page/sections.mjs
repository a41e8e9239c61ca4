// The parts of the page that are not plots. Each function makes one from the server's state.

/** @import { ClientCounts, Device, History, Key, Problem, Queue, State } from "./state.js" */
import { element, meter, table } from "./dom.mjs";
import * as format from "./format.mjs";

/** With these, calls fail or a device is lost. With the other problems the server is slow, or will fail later. */
const GRAVE_PROBLEMS = ["port_stuck", "device_out", "cannot_compute", "queue_full"];

/** @type {Record<string, string | undefined>} */
const TONES = { serving: "good", active: "good", ready: "good", standby: "plain", failed: "bad", lost: "bad" };

/**
 * @param {string} state Of the server, a device or a key.
 * @param {string} text
 */
export const pill = (state, text = state) => element(`span.pill.${TONES[state] ?? "warn"}`, text);

/** @param {Problem[]} all */
export function problems(all) {
  if (all.length === 0) return [element("p.notice.good", element("strong", "No problems"))];
  return all.map(({ code, message, advice }) =>
    element(
      `div.notice.${GRAVE_PROBLEMS.includes(code) ? "bad" : "warn"}`,
      element("code", code),
      element("strong", message),
      element("p", advice),
    ),
  );
}

/**
 * @param {Device[]} all
 * @param {History} history
 */
export function devices(all, history) {
  const rows = all.map((device) => {
    const state = format.lastWord(device.state);
    // A batch's time counts when it ends, so one that began before the last point can take this past 1.
    const busy = Math.min(1, (history.busy_workers[device.name] ?? 0) / Math.max(1, device.worker_count));
    const { key_memory_used_bytes: used, key_memory_limit_bytes: limit, mismatch_count: wrong } = device;
    return [
      element("div", element("b", device.name), " ", element("small", device.model ?? "")),
      pill(state === "active" && device.standby ? "standby" : state),
      format.lastWord(device.best_mode),
      `${format.rate(history.hashes[device.name]?.at(-1) ?? 0)} H/s`,
      meter(busy, `${Math.round(100 * busy)}% of ${format.counted(device.worker_count, "worker")}`),
      meter(used / Math.max(1, limit), `${format.size(used)} of ${format.size(limit)}`),
      element("div", format.whole(device.hash_count), wrong > 0 ? element("b.bad", `, ${wrong} wrong`) : ""),
    ];
  });
  return table(["Device", "State", "Best mode", "Rate", "Busy", "Memory for keys", "Hashes"], rows);
}

/** @param {Key["copies"][number]} copy */
function copyPill({ device, mode, state, progress }) {
  const note = { ready: "", building: ` ${Math.floor(100 * progress)}%`, waiting: " waiting", failed: " failed" };
  return pill(state, `${device} ${mode}${note[state]}`);
}

/** @param {State["keys"]} all */
export function keys({ count, listed }) {
  if (count === 0) return [element("p.quiet", "No key is held. The first call for one builds it.")];
  const rows = listed.map((key) => [
    element("div", element("b", key.algorithms.join(", ")), " ", element("small", key.pinned ? "pinned" : "")),
    element(
      "div.pills",
      ...(key.copies.length > 0 ? key.copies.map(copyPill) : [pill(key.state)]),
      element("small", key.failure),
    ),
    format.whole(key.hash_count),
    key.hash_count === 0 ? "not yet" : key.idle_seconds < 2 ? "now" : `${format.duration(key.idle_seconds)} ago`,
  ]);
  const more = count - listed.length;
  const list = table(["Key for", "Held on", "Hashes", "Last used"], rows);
  return more > 0 ? [list, element("p.quiet", `And ${format.counted(more, "key")} with fewer hashes.`)] : [list];
}

/** @param {Queue[]} all */
export function queues(all) {
  const rows = all.map((queue) => {
    // A queue has two limits, and the nearer one is shown.
    const [byCount, bySize] = [queue.hash_count / queue.max_hash_count, queue.size_bytes / queue.max_size_bytes];
    const part = Math.max(byCount, bySize);
    const label =
      byCount >= bySize || part < 0.01
        ? `${format.whole(queue.hash_count)} of ${format.whole(queue.max_hash_count)} hashes`
        : `${format.size(queue.size_bytes)} of ${format.size(queue.max_size_bytes)}`;
    const tone = part >= 0.9 ? "bad" : part >= 0.7 ? "warn" : "plain";
    return [element("b", format.lastWord(queue.priority)), meter(part, label, tone)];
  });
  return table(["Priority", "Not yet answered"], rows);
}

/**
 * Red over a fifth, where the alert RxhashInvalidShares fires.
 * @param {ClientCounts} counts
 */
function invalidPart({ valid, low_difficulty: low, hash_mismatch: mismatch }) {
  const invalid = low + mismatch;
  if (valid + invalid === 0) return "–";
  const part = invalid / (valid + invalid);
  return meter(part, `${format.percent(part)} of ${format.whole(valid + invalid)}`, part > 0.2 ? "bad" : "warn");
}

/** @param {History} history */
export function clients({ clients: all, recent_seconds: seconds }) {
  const rows = all
    .filter(({ name, total }) => name !== "unnamed" || total.requests + total.items > 0 || all.length === 1)
    .map(({ name, total, recent }) => [
      element("b", name),
      format.rate(recent.items / Math.max(1, seconds)),
      invalidPart(recent),
      format.whole(recent.requests),
      element(recent.refusals > 0 ? "b.bad" : "span", format.whole(recent.refusals)),
      format.whole(total.items),
    ]);
  return table(["Client", "Items a second", "Invalid shares", "Calls", "Refused calls", "Items since the start"], rows);
}
