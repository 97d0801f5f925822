// The tenant's calls that wait for a decision, and the open session's past approvals.

/** @import { protocol } from "../../sdk/js/index.js" */
import { stringifyJson } from "../../sdk/js/index.js";
import { holdIfMoved } from "../lib/click-guard.js";
import { h, patch } from "../lib/dom.js";
import { dateTime, excerpt } from "../lib/format.js";
import { openDialog, field, parseJson } from "../lib/forms.js";
import { Panel } from "../lib/panel.js";
import { throttled } from "../lib/throttle.js";
import { SessionPanel } from "../lib/session-panel.js";
import { badge, button, card, collapsible, json } from "../lib/widgets.js";
import { linkTo } from "../state/route.js";
import { notify, reportUnlessOffline, store, titleOf } from "../state/store.js";

const MAX_SHOWN = 100;

/** @param {protocol.Decision} decision */
async function decide(decision) {
  const decided = await store.client?.approvalDecide(decision);
  if (decided && !decided.accepted) notify(`This call was already ${decided.status}.`, true);
}

/** @param {protocol.Approval} approval */
export function decisionButtons(approval) {
  const { approval_id, tool_name } = approval;
  const deny = () =>
    openDialog(`Deny ${excerpt(tool_name, 60)}`, {
      fields: field("Reason", "reason", { hint: "Optional. The model sees this reason." }),
      submit: "Deny",
      danger: true,
      act: ({ reason }) => decide({ approval_id, approve: false, reason }),
    });
  return [
    button("Deny", deny, { writes: true }),
    button("Approve", () => decide({ approval_id, approve: true }), { className: "primary", writes: true }),
  ];
}

/** @param {protocol.Approval} approval */
function editInput({ approval_id, tool_name, input }) {
  const value = stringifyJson(input, 2);
  let isDeciding = false;
  const dialog = openDialog(`Edit the input of ${excerpt(tool_name, 60)}`, {
    text: "The tool gets this input, and the model is told of the change.",
    fields: field("Input", "text", { value, rows: 10, class: "mono", required: true }),
    submit: "Approve with this input",
    act({ text }) {
      const edited = parseJson("The input", text);
      if (edited?.constructor !== Object) throw new Error("The input must be a JSON object, in braces.");
      const decision = { approval_id, approve: true, input: stringifyJson(edited, 2) === value ? undefined : edited };
      isDeciding = true;
      return decide(decision).finally(() => (isDeciding = false));
    },
  });
  // A redaction or a delete cancels the approval, and its input must not stay on the screen.
  const stopListening = store.listen(() => {
    if (isDeciding || !dialog.open || store.inbox.some((each) => each.approval_id === approval_id)) return;
    dialog.close();
    notify("The call no longer waits for a decision.", true);
  });
  dialog.addEventListener("close", stopListening);
}

export class Waiting extends Panel {
  /** @type {Panel["topics"]} */
  topics = ["tenant"];
  #requests = h("div.entries");

  build() {
    this.append(card("Waiting for a decision", h("small", null, "All sessions"), this.#requests));
  }

  draw() {
    const none = "No calls are waiting. A call that needs approval appears here before it runs.";
    const { inbox } = store;
    const parts = [
      !inbox.length && { key: "", build: () => h("p.muted", null, none) },
      ...inbox.slice(0, MAX_SHOWN).map((each) => ({
        key: each.approval_id,
        state: [each.reason, each.status, titleOf(each.session_id)],
        build: () => request(each),
      })),
      inbox.length > MAX_SHOWN && { key: "rest", build: () => h("p.muted", null, "More appear as these are decided.") },
    ];
    holdIfMoved(this.#requests, () => patch(this.#requests, parts));
  }
}

export class Approvals extends SessionPanel {
  /** @type {Panel["sources"]} */
  sources = ["session"];
  #others = h("div.entries");

  build() {
    const others = card("Past approvals", h("small", null, "This session"), this.#others);
    this.append(h("div.page", null, new Waiting(), others));
  }

  load = throttled(async () => {
    /** @type {protocol.Approval[]} */
    let newest = [];
    for (let hasMore = true; hasMore;) {
      const page = await this.session.approvalList({ after_approval_id: newest.at(-1)?.approval_id });
      [newest, hasMore] = [newest.concat(page.approvals).slice(-MAX_SHOWN), page.has_more];
    }
    const others = newest.filter(({ status }) => status !== "committed" && status !== "pending").reverse();
    patch(this.#others, [
      !others.length && { key: "", build: () => h("p.muted", null, "None yet.") },
      ...others.map((each) => ({ key: each.approval_id, state: each.status, build: () => record(each) })),
    ]);
  }, reportUnlessOffline);
}

/**
 * The tool, session and time of a call that waits for a person.
 * @param {{ tool_name: string, session_id: string, created_at: string }} call
 */
export function callHeading({ tool_name, session_id, created_at }) {
  const href = linkTo({ sessionId: session_id, tab: "chat" });
  const where = h("a.clip", { href, title: session_id }, titleOf(session_id));
  const facts = h("small.row", null, where, h("time", null, dateTime(created_at)));
  return h("div.grow", null, h("strong.mono.text", null, tool_name), facts);
}

/** @param {protocol.Approval} approval */
function request(approval) {
  const { session_id, mode, status, reason, input, run_metadata } = approval;
  const unasked = status === "pending" ? " The model has not asked for a decision yet." : "";
  const note = mode === "blocking" ? "The run waits for this." : `The run does not wait for this.${unasked}`;
  const edit = button("Edit input", () => editInput(approval), { writes: true });
  const footnote = h("small.text.grow", null, h("small.mono", null, session_id), ` · ${note}`);
  return h(
    "div.entry.roomy",
    null,
    callHeading(approval),
    reason && h("p.text", null, `The model says: ${reason}`),
    json(input),
    Object.keys(run_metadata).length > 0 && collapsible("Run metadata", () => json(run_metadata)),
    h("div.row.wrap.end.approval", null, footnote, h("div.row", null, edit, decisionButtons(approval))),
  );
}

/** @param {protocol.Approval} approval */
function record(approval) {
  const { tool_name, input, reason, status, created_at } = approval;
  const summary = [
    h("strong.mono.clip", null, tool_name),
    h("span.muted.grow.clip", null, excerpt(reason || stringifyJson(input))),
    h("small", null, h("time", null, dateTime(created_at))),
    badge(status),
  ];
  return h(
    "div.entry",
    null,
    collapsible(summary, () => json(approval), { className: "tool" }),
  );
}

customElements.define("ak-waiting", Waiting);
customElements.define("ak-approvals", Approvals);
