// Fetches the server's state every two seconds, and shows it. When no answer comes, it says so and keeps asking.

/** @import { State } from "./state.js" */
import { element, find, show } from "./dom.mjs";
import * as format from "./format.mjs";
import { Plot } from "./plot.mjs";
import * as sections from "./sections.mjs";

const POLL_MILLISECONDS = 2000;
const PATIENCE_MILLISECONDS = 5000;
const DEVICE_COLOUR_COUNT = 9;
const VERDICTS = ["valid", "low_difficulty", "hash_mismatch", "error"];

/** @param {(number | null)[]} values */
const sum = (values) => values.reduce((/** @type {number} */ total, value) => total + (value ?? 0), 0);

const ratePlot = new Plot(find("rate"), {
  stacked: true,
  mark: format.compact,
  value: format.rate,
  headline: (values) => [format.rate(sum(values)), "H/s"],
});
const latencyPlot = new Plot(find("latency"), {
  stacked: false,
  mark: format.latency,
  value: format.latency,
  headline: ([median]) => (typeof median === "number" ? [format.latency(median), "median"] : ["–", "no calls"]),
});
const verdictPlot = new Plot(find("verdicts"), {
  stacked: true,
  mark: format.compact,
  value: format.rate,
  headline: ([valid, low, mismatch]) => {
    const judged = sum([valid, low, mismatch]);
    const invalid = judged > 0 ? `, ${format.percent(sum([low, mismatch]) / judged)} invalid` : "";
    return [format.rate(judged), `a second${invalid}`];
  },
});

/** @param {State} state */
function showPlots({ info, history: { uptime, hashes, latency, verdicts } }) {
  ratePlot.update(
    uptime,
    info.devices.map(({ name }, i) => ({ name, colour: `hue${i % DEVICE_COLOUR_COUNT}`, values: hashes[name] ?? [] })),
  );
  latencyPlot.update(uptime, [
    { name: "median", colour: "hue0", values: latency.median ?? [] },
    { name: "99th percentile", colour: "hue1", values: latency.p99 ?? [] },
  ]);
  verdictPlot.update(
    uptime,
    VERDICTS.map((name) => ({ name: name.replace("_", " "), colour: name, values: verdicts[name] ?? [] })),
  );
}

/** @param {State} state */
function showState(state) {
  const { info, history } = state;
  const word = format.lastWord(info.state);
  const summary = info.problems.length > 0 ? format.counted(info.problems.length, "problem") : word;
  document.title = `${summary} · rxhash at ${location.host}`;
  document.body.className = "live";
  show(find("lost"));
  show(find("state"), sections.pill(word));
  find("about").textContent = `${location.host} · version ${info.version} · up ${format.duration(info.uptime.seconds)}`;
  show(find("problems"), ...sections.problems(info.problems));
  show(find("devices"), sections.devices(info.devices, history));
  show(find("keys"), ...sections.keys(state.keys));
  show(find("queues"), sections.queues(info.queues));
  show(find("clients"), sections.clients(history));
  showPlots(state);
}

/** @param {Date | undefined} lastAnswer */
function showLoss(lastAnswer) {
  document.title = `lost · rxhash at ${location.host}`;
  document.body.className = "stale";
  show(find("state"), sections.pill("lost"));
  const since = lastAnswer ? `What you see is from its last answer, at ${lastAnswer.toLocaleString()}. ` : "";
  const text = `${since}It may have stopped, or the network may be down. This page keeps asking.`;
  show(find("lost"), element("div.notice.bad", element("strong", "The server does not answer"), element("p", text)));
}

/** @returns {Promise<State | null>} */
async function fetchState() {
  try {
    const response = await fetch("status/state.json", { signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

/** @param {{ version: string, time: Date }} [last] The last answer. */
async function poll(last) {
  const state = await fetchState();
  // After an upgrade, this script may not understand the server.
  if (state && last && state.info.version !== last.version) return location.reload();
  setTimeout(poll, POLL_MILLISECONDS, state ? { version: state.info.version, time: new Date() } : last);
  if (!state) return showLoss(last?.time);
  find("content").hidden = false;
  showState(state);
}

poll();
