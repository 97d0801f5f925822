// Chooses the days to report on. Days are in UTC, as in the kernel's sums and caps.

import { field, showField } from "../../lib/forms.js";

/** @typedef {{ since?: string, until?: string }} Range Dates. `until` is the day after the last. */

export const DAY_MS = 86_400_000;

/** @type {Record<string, () => Range>} */
const PERIODS = {
  Today: () => lastDays(1),
  "Last 7 days": () => lastDays(7),
  "Last 30 days": () => lastDays(30),
  "This month": () => ({ since: monthStart(0), until: monthStart(1) }),
  "Last month": () => ({ since: monthStart(-1), until: monthStart(0) }),
  "All time": () => ({}),
};
const CUSTOM = "Choose dates";

/** @param {() => void} changed */
export function periodPicker(changed) {
  const chosen = { period: "Last 30 days", first: dateOf(Date.now() - 29 * DAY_MS), last: dateOf(Date.now()) };
  /** @type {(label: string, name: keyof typeof chosen, options: object) => HTMLElement} */
  const control = (label, name, options) => {
    const onchange = (/** @type {{ target: HTMLInputElement }} */ { target }) => {
      chosen[name] = target.value;
      showDates();
      changed();
    };
    return field(label, name, { value: chosen[name], onchange, ...options });
  };
  const date = { type: "date", max: "9998-12-31" };
  const dates = [control("First day", "first", date), control("Last day", "last", date)];
  const showDates = () => dates.forEach((each) => showField(each, chosen.period === CUSTOM));
  showDates();
  const choices = Object.fromEntries([...Object.keys(PERIODS), CUSTOM].map((name) => [name, name]));

  /** @returns {Range} */
  function range() {
    const { period, first, last } = chosen;
    if (period !== CUSTOM) return PERIODS[period]();
    if (first && last && first > last) throw new Error("The first day is after the last day. Swap them.");
    return { since: first || undefined, until: last ? dateOf(Date.parse(last) + DAY_MS) : undefined };
  }
  return { fields: [control("Period", "period", { choices }), ...dates], range };
}

/** @param {number} ms */
export function dateOf(ms) {
  return new Date(ms).toISOString().slice(0, 10);
}

/** @param {number} days */
function lastDays(days) {
  return { since: dateOf(Date.now() - (days - 1) * DAY_MS), until: dateOf(Date.now() + DAY_MS) };
}

/** @param {number} offset In months from this month. */
function monthStart(offset) {
  const now = new Date();
  return dateOf(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() + offset));
}
