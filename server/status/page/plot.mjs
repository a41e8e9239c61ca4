// One plot of the last minutes: a headline, an SVG and a legend. They give the latest values, or those under the pointer.

import { element, shape } from "./dom.mjs";
import * as format from "./format.mjs";

const HEIGHT = 132;
const MARGIN = { top: 8, right: 2, bottom: 20, left: 46 };
/** A young server's plots are stretched. Each span has the step of its marks. All are in seconds. */
const SPANS = [
  [60, 20],
  [120, 60],
  [300, 60],
  [600, 300],
];

/**
 * @typedef {{ name: string, colour: string, values: (number | null)[] }} Series `colour` is a class of style.css.
 * @typedef {{ marks: number[], place: (value: number) => number }} Scale `place` gives 0 at the foot and 1 at the top.
 *
 * @typedef {object} Style
 * @property {boolean} stacked Areas that add up, on a linear scale. Otherwise lines, on a logarithmic one.
 * @property {(value: number) => string} mark Writes a value on the axis.
 * @property {(value: number) => string} value Writes a value in the legend.
 * @property {(values: (number | null)[]) => [string, string]} headline A figure and its caption, from each series' value.
 */

/** @type {(values: number[]) => Scale} */
function linearScale(values) {
  const half = Math.max(1, ...values) / 2;
  const power = 10 ** Math.floor(Math.log10(half));
  const step = power * ([1, 1.5, 2, 2.5, 3, 4, 5, 6, 8].find((factor) => factor * power >= half) ?? 10);
  return { marks: [0, step, 2 * step], place: (value) => value / (2 * step) };
}

/**
 * A key's build takes a thousand times as long as a share, and would flatten the rest of a linear plot.
 * @type {(values: number[]) => Scale}
 */
function logarithmicScale(values) {
  const powers = (values.length > 0 ? values : [0.002, 0.05]).map(Math.log10);
  const low = Math.floor(Math.min(...powers));
  const range = Math.max(1, Math.ceil(Math.max(...powers)) - low);
  const marks = Array.from({ length: range + 1 }, (_, i) => 10 ** (low + i));
  return { marks, place: (value) => (Math.log10(value) - low) / range };
}

export class Plot {
  #parent;
  #style;
  #svg = shape("svg", { role: "img", height: HEIGHT });
  #headline = element("p.headline");
  #legend = element("ul.legend");
  /** @type {number[]} Of each point, in seconds before the last. */
  #ages = [];
  /** @type {Series[]} */
  #series = [];
  /** @type {number | null} In pixels from the left. */
  #pointer = null;

  /**
   * @param {HTMLElement} parent
   * @param {Style} style
   */
  constructor(parent, style) {
    this.#parent = parent;
    this.#style = style;
    parent.append(this.#headline, this.#svg, this.#legend);
    /** @param {number | null} pointer */
    const point = (pointer) => {
      this.#pointer = pointer;
      this.#draw();
    };
    for (const type of /** @type {const} */ (["pointerdown", "pointermove"])) {
      this.#svg.addEventListener(type, (event) => point(event.clientX - this.#svg.getBoundingClientRect().left));
    }
    this.#svg.addEventListener("pointerleave", () => point(null));
    addEventListener("resize", () => this.#draw());
  }

  /**
   * @param {number[]} times Of each point, in seconds.
   * @param {Series[]} series
   */
  update(times, series) {
    this.#ages = times.map((time) => times[times.length - 1] - time);
    this.#series = series;
    this.#draw();
  }

  #draw() {
    const ages = this.#ages;
    const [span, step] = SPANS.find(([seconds]) => seconds >= (ages[0] ?? 0)) ?? SPANS[SPANS.length - 1];
    const right = this.#parent.clientWidth - MARGIN.right;
    const foot = HEIGHT - MARGIN.bottom;
    const layers = this.#layers();
    const plotted = layers.flatMap(({ values }) => values).filter((value) => value !== null);
    const scale = (this.#style.stacked ? linearScale : logarithmicScale)(plotted);
    const x = (/** @type {number} */ age) => right - (age / span) * (right - MARGIN.left);
    const y = (/** @type {number} */ value) => foot - scale.place(value) * (foot - MARGIN.top);

    const parts = scale.marks.flatMap((value) => [
      shape("path", { class: "grid", d: `M${MARGIN.left} ${y(value)}H${right}` }),
      shape("text", { x: MARGIN.left - 6, y: y(value) + 4, "text-anchor": "end" }, this.#style.mark(value)),
    ]);
    for (let age = 0; age <= span; age += step) {
      const place = { x: x(age), y: HEIGHT - 3, "text-anchor": age === 0 ? "end" : "middle" };
      parts.push(shape("text", place, age === 0 ? "now" : `−${format.duration(age)}`));
    }
    for (const { colour, values } of layers) {
      const points = values.map((value, i) => (value === null ? null : `${x(ages[i])} ${y(value)}`));
      // A line breaks where no call ended, and "h0" makes a lone point a dot.
      const line = points.map((point, i) => (point === null ? "" : points[i - 1] ? `L${point}` : `M${point}h0`));
      const close = this.#style.stacked && line.length > 0 ? `V${foot}H${x(ages[0])}Z` : "";
      parts.push(shape("path", { class: `${close ? "area" : "line"} ${colour}`, d: line.join("") + close }));
    }

    let shown = ages.length - 1;
    if (this.#pointer !== null && shown >= 0) {
      const pointer = this.#pointer;
      const distances = ages.map((age) => Math.abs(x(age) - pointer));
      shown = distances.indexOf(Math.min(...distances));
      parts.push(shape("path", { class: "pointer", d: `M${x(ages[shown])} ${MARGIN.top}V${foot}` }));
    }
    this.#svg.replaceChildren(...parts);
    this.#describe(shown);
  }

  /** In the order of drawing. A stacked series reaches the top of its stack, and those below it are drawn over it. */
  #layers() {
    if (!this.#style.stacked) return this.#series;
    let tops = this.#ages.map(() => 0);
    const layers = this.#series.map((series) => {
      tops = tops.map((top, i) => top + (series.values[i] ?? 0));
      return { ...series, values: tops };
    });
    return layers.filter((_, i) => this.#series[i].values.some(Boolean)).reverse();
  }

  /** @param {number} point */
  #describe(point) {
    const values = this.#series.map((series) => series.values[point] ?? null);
    const [figure, caption] = this.#style.headline(values);
    const age = Math.round(this.#ages[point] ?? 0);
    const when = age === 0 ? "" : `${age >= 60 ? `${Math.floor(age / 60)} min ` : ""}${age % 60} s ago`;
    this.#headline.replaceChildren(element("strong", figure), " ", caption, element("span.when", when));
    this.#svg.setAttribute("aria-label", `A plot of the last minutes, now at ${figure} ${caption}`);
    this.#legend.replaceChildren(
      ...this.#series.map(({ name, colour }, i) => {
        const value = values[i];
        return element(`li.${colour}`, name, " ", element("b", value === null ? "–" : this.#style.value(value)));
      }),
    );
  }
}
