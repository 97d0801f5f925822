// What the chat says about a run: how long its model call is taking, and why it stopped or failed.

/** @import { protocol } from "../../../sdk/js/index.js" */
/** @import { Child } from "../../lib/dom.js" */
/** @import { Ending } from "../../state/session/chat-events.js" */
/** @import { Live } from "../../state/session/live.js" */
import { h } from "../../lib/dom.js";
import { reworded } from "../../lib/error-wording.js";
import { dateTime, duration } from "../../lib/format.js";

const SILENCE_MS = 5000;
/** @type {Record<string, string>} */
const FAILURES = {
  provider_not_configured: "No model is set up",
  provider_auth: "The provider refused the key",
  provider_quota: "The provider's quota is used up",
  provider_error: "The model call failed",
  context_overflow: "The conversation is too long for the model",
  tool_loop: "The model kept repeating a tool call",
  budget_exceeded: "The run reached a limit",
  output_invalid: "The answer did not fit its schema",
  interrupted: "The kernel stopped during the run",
  blocked: "A hook blocked the run",
  hook_unavailable: "A hook did not answer",
};

/**
 * @param {Live} live
 * @param {string} sessionModel
 */
export function callStatus({ call: { model, startedAt, lastOutputAt, retry } }, sessionModel) {
  const attempt = retry && `attempt ${retry.next_attempt} of ${retry.max_attempts}`;
  const now = Date.now();
  if (retry && now < startedAt) return `Trying again in ${seconds(startedAt - now + 999)} · ${attempt}`;
  const doing = lastOutputAt ? "Answering" : `Waiting for ${model || sessionModel}`;
  const silence = lastOutputAt && now - lastOutputAt >= SILENCE_MS && `nothing new for ${seconds(now - lastOutputAt)}`;
  return [doing, seconds(now - startedAt), attempt, silence].filter(Boolean).join(" · ");
}

/** @param {string} code */
function failureTitle(code) {
  return FAILURES[code] ?? "The run failed";
}

/** @param {number} ms */
function seconds(ms) {
  return ms < 60_000 ? `${Math.max(Math.floor(ms / 1000), 0)} s` : duration(ms);
}

/**
 * @param {protocol.Failure} failure
 * @param {...Child} buttons
 */
export function failureAlert({ code, error }, ...buttons) {
  const text = h("div.grow", null, h("strong", { title: code }, failureTitle(code)), h("p", null, reworded(error)));
  return h("div.callout.bad", { role: "alert" }, text, ...buttons);
}

/** @param {protocol.RunRetrying} retry */
export function retryNote({ attempt, error }) {
  // The kernel is already trying again, so the error's advice to do so is left out.
  const cause = reworded(error.replace(/; try again with .*/, "."));
  return h("div.callout.warn", null, `Attempt ${attempt} failed. ${cause}`);
}

/**
 * The line that an earlier run leaves in the conversation.
 * @param {Ending} ending
 */
export function endingNote({ type, payload, timestamp }) {
  const when = h("time", { datetime: timestamp }, dateTime(timestamp));
  if (type === "run.failed") {
    const title = h("b", { title: payload.code }, `${failureTitle(payload.code)}. `);
    return h("div.ending.failed", null, h("span", null, title, reworded(payload.error)), when);
  }
  const why = payload.reason === "user_cancelled" ? "" : `: ${payload.reason}`;
  return h("div.ending", null, h("span", null, `Stopped after ${duration(payload.duration_ms)}${why}.`), when);
}
