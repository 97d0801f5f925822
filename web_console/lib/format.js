/** @import { protocol } from "../../sdk/js/index.js" */
import { stringifyJson } from "../../sdk/js/index.js";

const NUMBERS = new Intl.NumberFormat("en");
// One model call often costs a fraction of a cent.
const SMALL_DOLLARS = new Intl.NumberFormat("en", { style: "currency", currency: "USD", maximumSignificantDigits: 2 });
const DOLLARS = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const DAY = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });

/** @param {number} value */
export function number(value) {
  return NUMBERS.format(value);
}

/**
 * @param {number} amount
 * @param {string} noun
 */
export function count(amount, noun) {
  return `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.max(Math.round(ms), 0)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(ms < 10_000 ? 2 : 1)} s`;
  return `${Math.floor(ms / 60_000)} min ${Math.floor(ms / 1000) % 60} s`;
}

/** @param {string | number} time */
export function clock(time) {
  return CLOCK.format(new Date(time));
}

/**
 * Such as "30 Dec 08:19:05". The year is shown unless it is this year.
 * @param {string | number} time
 */
export function dateTime(time) {
  const date = new Date(time);
  const year = date.getFullYear() === new Date().getFullYear() ? "" : ` ${date.getFullYear()}`;
  return `${DAY.format(date)}${year} ${clock(time)}`;
}

/** @param {string | number} time */
export function exactTime(time) {
  return `${dateTime(time)}.${String(new Date(time).getMilliseconds()).padStart(3, "0")}`;
}

/** @param {string} time */
export function ago(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes} min`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / 1440)} d`;
}

/**
 * @param {string} text
 * @param {number} length
 */
export function excerpt(text, length = 200) {
  return text.length > length ? `${text.slice(0, length)}…` : text;
}

/** @param {number} amount */
export function dollars(amount) {
  return (amount > 0 && amount < 0.01 ? SMALL_DOLLARS : DOLLARS).format(amount);
}

/** @param {protocol.Usage} usage */
export function tokens({ input_tokens, output_tokens, cache_read_tokens, estimated, cost_usd }) {
  const cached = cache_read_tokens ? ` (${Math.round((100 * cache_read_tokens) / (input_tokens || 1))}% cached)` : "";
  const cost = typeof cost_usd === "number" && input_tokens + output_tokens > 0 ? ` · ${dollars(cost_usd)}` : "";
  return `${number(input_tokens)} in${cached} · ${number(output_tokens)} out${cost}${estimated ? " (estimated)" : ""}`;
}

/**
 * Returns all of a message's blocks as plain text.
 * @param {protocol.Message} message
 */
export function plainText({ content }) {
  const parts = content.map((block) => {
    if (block.type === "text") return block.text;
    if (block.type === "tool_use") return `${block.name}(${stringifyJson(block.input)})`;
    return block.type === "tool_result" ? block.content : `[${block.type}]`;
  });
  return parts.join("\n");
}
