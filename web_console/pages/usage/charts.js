// Bar charts in SVG. Widths are percentages, so a chart fits any screen and its text keeps its size.

/** @import { Group, Measure } from "./amounts.js" */
/** @import { Range } from "./period.js" */
import { h } from "../../lib/dom.js";
import { dollars, number } from "../../lib/format.js";
import { costText, tokenText } from "./amounts.js";
import { DAY_MS, dateOf } from "./period.js";

const [TOP, BASE, HEIGHT] = [24, 174, 194];
const [MARK_HEIGHT, MARK_PERCENT] = [6, 4];

/**
 * @param {Group[]} days
 * @param {Range} range
 * @param {Measure} measure
 */
export function dayChart(days, { since, until }, measure) {
  const first = Date.parse(since ?? days[0].key);
  const last = until ? Date.parse(until) - DAY_MS : Date.parse(days[days.length - 1].key);
  const slot = 100 / ((last - first) / DAY_MS + 1);
  const width = Math.min(slot * 0.76, 12);
  const top = roundUp(days.reduce((most, day) => Math.max(most, Number(day[measure])), 0));

  const columns = days.map((day) => {
    const x = ((Date.parse(day.key) - first) / DAY_MS + 0.5) * slot - width / 2;
    const height = Number(day[measure]) && Math.max((Number(day[measure]) / top) * (BASE - TOP), 1);
    const place = { x: `${x}%`, width: `${width}%` };
    const mark = { ...place, y: BASE - height - MARK_HEIGHT - 2, height: MARK_HEIGHT, class: "unpriced" };
    return svg(
      "g",
      {},
      svg("title", {}, `${day.key}: ${measure === "cost" ? costText(day) : tokenText(day)}`),
      svg("rect", { ...place, y: BASE - height, height, class: toneOf(day) }),
      ...(measure === "cost" && day.isUnpriced ? [svg("rect", mark)] : []),
    );
  });
  const levels = top ? [0, 0.5, 1] : [0];
  const yOf = (/** @type {number} */ level) => BASE - level * (BASE - TOP);
  const format = measure === "cost" ? dollars : number;
  const ends =
    first === last
      ? [{ x: "50%", anchor: "middle", ms: first }]
      : [
          { x: "0", anchor: "start", ms: first },
          { x: "100%", anchor: "end", ms: last },
        ];
  return svg(
    "svg",
    { class: "chart days", height: HEIGHT, role: "img", "aria-label": `The ${measure} of each day. A table follows.` },
    ...levels.map((level) => svg("line", { x1: 0, x2: "100%", y1: yOf(level), y2: yOf(level) })),
    ...columns,
    ...levels.slice(1).map((level) => svg("text", { x: 0, y: yOf(level) - 5 }, format(top * level))),
    ...ends.map(({ x, anchor, ms }) => svg("text", { x, y: HEIGHT - 3, "text-anchor": anchor }, dateOf(ms))),
  );
}

/**
 * A horizontal bar, for a number that is also written beside it.
 * @param {number} share From 0 to 1.
 * @param {string} tone
 * @param {boolean} [isUnpriced] If true, a mark at the end shows that the bar may be longer.
 */
export function bar(share, tone, isUnpriced) {
  const percent = share > 0 ? Math.min(Math.max(100 * share, 0.5), 100) : 0;
  const mark = { x: `${Math.min(percent, 100 - MARK_PERCENT)}%`, width: `${MARK_PERCENT}%`, class: "unpriced" };
  const parts = [
    { width: "100%", class: "ground" },
    { width: `${percent}%`, class: tone },
    ...(isUnpriced ? [mark] : []),
  ];
  const rects = parts.map((part) => svg("rect", { ...part, height: "100%" }));
  return svg("svg", { class: "chart bar", "aria-hidden": "true" }, ...rects);
}

/** @param {Group} group */
export function toneOf({ isEstimated }) {
  return isEstimated ? "estimated" : "reported";
}

/** @param {Measure} measure */
export function legend(measure) {
  const tones = {
    reported: "Reported",
    estimated: "Includes estimates",
    ...(measure === "cost" && { unpriced: "Some prices unknown" }),
  };
  const key = (/** @type {string} */ tone) =>
    svg("svg", { class: "chart key", "aria-hidden": "true" }, svg("rect", { width: 12, height: 10, class: tone }));
  return h(
    "div.legend",
    null,
    Object.entries(tones).map(([tone, text]) => h("span", null, key(tone), text)),
  );
}

/**
 * Returns the top of an axis, whose half is a round number too.
 * @param {number} value
 */
function roundUp(value) {
  if (!value) return 0;
  const unit = 2 * 10 ** Math.floor(Math.log10(value));
  return Math.ceil(value / unit) * unit;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...(Node | string)} children
 */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}
