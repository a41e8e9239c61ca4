// Numbers as an operator reads them.

const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** @param {number} value */
export const whole = (value) => Math.round(value).toLocaleString("en");

/** @param {number} value */
export const rate = (value) => (value >= 1000 ? whole(value) : THREE_DIGITS.format(Math.round(value * 100) / 100));

/** For an axis: 12K. */
export const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

/** @param {number} part */
export const percent = (part) => (part > 0 && part < 0.001 ? "<0.1%" : `${rate(Math.round(part * 1000) / 10)}%`);

/** @param {number} seconds */
export const latency = (seconds) => (seconds < 1 ? `${rate(seconds * 1000)} ms` : `${rate(seconds)} s`);

/** @param {number} bytes */
export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${rate(bytes / 1024 ** power)} ${units[power]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  const [days, hours, minutes] = [86400, 3600, 60].map((unit) => Math.floor(seconds / unit));
  if (days > 0) return `${days} d ${hours % 24} h`;
  if (hours > 0) return `${hours} h ${minutes % 60} min`;
  return minutes > 0 ? `${minutes} min` : `${Math.floor(seconds)} s`;
}

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} name A value of one of the proto's enums, such as "DEVICE_STATE_ACTIVE", which gives "active". */
export const lastWord = (name) => name.slice(name.lastIndexOf("_") + 1).toLowerCase();
