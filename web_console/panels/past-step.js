// A past model call: its exact request, what changed since the call before, its cost, and a fork from that moment.

/** @import { Client, Session, protocol } from "../../sdk/js/index.js" */
/** @import { Change } from "../state/session/request-changes.js" */
/** @import { SentRequest } from "../state/session/steps.js" */
/** @import { Watch } from "../state/session/watch.js" */
import { stringifyJson } from "../../sdk/js/index.js";
import { diffView } from "../lib/diff.js";
import { fill, h } from "../lib/dom.js";
import { reworded } from "../lib/error-wording.js";
import { count, dateTime, dollars, duration, number } from "../lib/format.js";
import { field, openDialog } from "../lib/forms.js";
import { badge, button, copyButton, json } from "../lib/widgets.js";
import { forkAndOpen } from "../state/session/fork.js";
import { requestChanges } from "../state/session/request-changes.js";
import { newSessionId } from "../state/route.js";
import { attemptsOf, requestBefore, sentRequest } from "../state/session/steps.js";
import { messageOf } from "../state/store.js";

// What most providers document. They only suggest a cause for a miss.
const CACHE_LIFETIME_MS = 300_000;
const MIN_CACHED_TOKENS = 1024;
const NO_RECORD = "This step has no record. It was copied from another session, or made by an earlier release.";
const NOT_EXACT =
  "This request was rebuilt, and is not exactly what was sent. A redaction, an upgrade or a changed profile causes that.";

/**
 * @param {Watch} watch
 * @param {string} runId
 * @param {number} step
 */
export function openStep(watch, runId, step) {
  const { client, session } = watch;
  const title = `Step ${step}`;
  const close = () => dialog.close();
  const fork = button("Fork from here", () => openForkDialog(client, runId, step, close), {
    icon: "fork",
    writes: true,
  });
  const body = h("div.step-body", null, h("p.muted", null, "Loading…"));
  const header = h(
    "header.row",
    null,
    h("div.grow", null, h("h2", null, title), h("small.mono.clip", null, runId)),
    fork,
    button("Close", close, { icon: "close", iconOnly: true }),
  );
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog.step", { "aria-label": title, onclose: () => dialog.remove() }, header, body);
  document.body.append(dialog);
  dialog.showModal();
  watch.closeOnErasure(dialog);
  showStep(body, session, runId, step).catch((error) => {
    fill(body, h("p.problem", { role: "alert" }, error.code === "not_found" ? NO_RECORD : messageOf(error)));
  });
}

/**
 * @param {HTMLElement} body
 * @param {Session} session
 * @param {string} runId
 * @param {number} step
 */
async function showStep(body, session, runId, step) {
  const [all, before] = await Promise.all([
    attemptsOf(session, runId),
    // The step is worth showing even if the step before cannot be read.
    requestBefore(session, runId, step).catch(messageOf),
  ]);
  const attempts = all.filter((each) => each.step === step);
  if (!attempts.length) throw new Error(NO_RECORD);
  /** @param {protocol.StepAttempt} chosen */
  async function showAttempt(chosen) {
    const sent = await sentRequest(session, runId, chosen);
    const choices = attempts.map((each) => {
      const choice = button(`Attempt ${each.attempt}`, () => showAttempt(each), { className: "small" });
      choice.ariaPressed = `${each === chosen}`;
      return choice;
    });
    fill(
      body,
      choices.length > 1 && h("div.row.wrap", null, choices),
      facts(chosen),
      chosen.error && h("p.callout.bad", null, reworded(chosen.error)),
      h("section", { "aria-label": "Changes" }, h("h3", null, "Since the step before"), comparison(before, sent)),
      requestSection(sent),
    );
  }
  await showAttempt(attempts[attempts.length - 1]);
}

/** @param {protocol.StepAttempt} attempt */
function facts({ outcome, started_at, model, agent, agent_version, duration_ms, first_token_ms, usage, request_id }) {
  const cost = typeof usage.cost_usd === "number" ? dollars(usage.cost_usd) : "No known price";
  const first = first_token_ms === null ? "" : `, first token ${duration(first_token_ms)}`;
  const rows = {
    Outcome: badge(outcome),
    Sent: dateTime(started_at),
    Model: model,
    Agent: agent && `${agent}, version ${agent_version}`,
    Time: duration_ms !== null && duration(duration_ms) + first,
    Input: `${count(usage.input_tokens, "token")}, ${number(usage.cache_read_tokens)} cached`,
    Output: count(usage.output_tokens, "token"),
    Cost: cost + (usage.estimated ? " (estimated)" : ""),
    "Provider's request id": request_id,
  };
  const known = Object.entries(rows).filter(([, value]) => value);
  return h(
    "dl.step-facts",
    null,
    known.map(([name, value]) => h("div", null, h("dt", null, name), h("dd", null, value))),
  );
}

/**
 * @param {SentRequest | string | undefined} before A string says why the request could not be read.
 * @param {SentRequest} sent
 */
function comparison(before, sent) {
  if (typeof before === "string") return h("p.problem", null, `The step before could not be read. ${before}`);
  if (!before) return h("p.muted", null, "This is the session's first step on record.");
  const { edits, options, added } = requestChanges(before.request, sent.request);
  const verdict = edits.length
    ? "The cache of the step before could be used only up to the first change below."
    : `The request starts with all of the step before. ${cacheResult(before.attempt, sent.attempt, options)}`;
  /** @type {Change[]} */
  const changes = [...edits, ...options, ...(added ? [{ text: count(added, "new message") }] : [])];
  const items = changes.map(({ text, before, after = "" }) =>
    h("li", null, text, before !== undefined && diffView(before, after)),
  );
  return [h("p", { class: edits.length ? "callout warn" : "callout" }, verdict), h("ul", null, items)];
}

/**
 * Describes the use of the cache by a request that only extends the request before.
 * @param {protocol.StepAttempt} before
 * @param {protocol.StepAttempt} attempt
 * @param {Change[]} options
 */
function cacheResult(before, { outcome, usage, started_at }, options) {
  if (outcome !== "completed") return "";
  if (usage.cache_read_tokens) return `The provider read ${count(usage.cache_read_tokens, "token")} from its cache.`;
  const miss = "The provider reported no cache hit";
  const gap = Date.parse(started_at) - Date.parse(before.started_at);
  if (before.usage.input_tokens < MIN_CACHED_TOKENS) {
    return `${miss}. Most providers cache nothing under ${count(MIN_CACHED_TOKENS, "token")}.`;
  }
  if (gap > CACHE_LIFETIME_MS) return `${miss}. Its cache had probably expired, after ${duration(gap)}.`;
  return options.length ? `${miss}. A changed option can cause that.` : `${miss}, and the request shows no cause.`;
}

/** @param {SentRequest} sent */
function requestSection({ request, exact }) {
  const copy = copyButton(() => stringifyJson(request), "Copy request");
  return h(
    "section",
    { "aria-label": "Request" },
    h("div.row", null, h("h3.grow", null, exact ? "The exact request" : "The request"), copy),
    !exact && h("p.callout.warn", null, NOT_EXACT),
    json(request),
  );
}

/**
 * @param {Client} client
 * @param {string} run_id
 * @param {number} step
 * @param {() => void} done
 */
function openForkDialog(client, run_id, step, done) {
  openDialog("Fork from this step", {
    text: "Copies the session as it was just before this step, with that step's prompt, tools and model. Tools in the fork run for real.",
    fields: field("New session id", "new_session_id", { value: newSessionId("fork"), required: true }),
    submit: "Fork",
    act: ({ new_session_id }) => forkAndOpen(client, { new_session_id, run_id, step }, { tab: "chat" }),
    done,
  });
}
