// The inbox: every call in the tenant that waits for a decision.

/** @import { protocol } from "../../sdk/js/index.js" */
import { stringifyJson } from "../../sdk/js/index.js";
import { h, patch } from "../lib/dom.js";
import { clock, excerpt } from "../lib/format.js";
import { openDialog, field } from "../lib/forms.js";
import { Panel } from "../lib/panel.js";
import { throttled } from "../lib/throttle.js";
import { SessionPanel } from "../lib/session-panel.js";
import { badge, button, card, collapsible, json } from "../lib/widgets.js";
import { linkTo } from "../state/route.js";
import { notify, reportUnlessOffline, store } from "../state/store.js";

const MAX_SHOWN = 100;

/** @param {protocol.Approval} approval */
export function decisionButtons({ approval_id, tool_name }) {
  /** @type {(approve: boolean, reason?: string) => Promise<void>} */
  const decide = async (approve, reason) => {
    const decided = await store.client?.approvalDecide({ approval_id, approve, reason });
    if (decided && !decided.accepted) notify(`This call was already ${decided.status}.`, true);
  };
  const deny = () =>
    openDialog(`Deny ${excerpt(tool_name, 60)}`, {
      fields: field("Reason", "reason", { hint: "Optional. The model sees this reason." }),
      submit: "Deny",
      danger: true,
      act: ({ reason }) => decide(false, reason),
    });
  return [
    button("Deny", deny, { writes: true }),
    button("Approve", () => decide(true), { className: "primary", writes: true }),
  ];
}

export class Approvals extends SessionPanel {
  /** @type {Panel["sources"]} */
  sources = ["session"];
  #others = h("div.entries");

  build() {
    this.append(
      h("div.page", null, new Waiting(), card("Other approvals", h("small", null, "This session"), this.#others)),
    );
  }

  load = throttled(async () => {
    /** @type {protocol.Approval[]} */
    let newest = [];
    for (let hasMore = true; hasMore;) {
      const page = await this.session.approvalList({ after_approval_id: newest.at(-1)?.approval_id });
      [newest, hasMore] = [newest.concat(page.approvals).slice(-MAX_SHOWN), page.has_more];
    }
    const others = newest.filter(({ status }) => status !== "committed").reverse();
    patch(this.#others, [
      !others.length && { key: "", build: () => h("p.muted", null, "None yet.") },
      ...others.map((each) => ({ key: each.approval_id, state: each.status, build: () => record(each) })),
    ]);
  }, reportUnlessOffline);
}

export class Waiting extends Panel {
  /** @type {Panel["topics"]} */
  topics = ["tenant"];
  #inbox = h("div.entries");

  build() {
    this.append(card("Waiting for a decision", h("small", null, "All sessions"), this.#inbox));
  }

  draw() {
    const none = "No calls are waiting. A call that needs approval appears here before it runs.";
    const rest = store.inbox.length - MAX_SHOWN;
    patch(this.#inbox, [
      !store.inbox.length && { key: "", build: () => h("p.muted", null, none) },
      ...store.inbox
        .slice(0, MAX_SHOWN)
        .map((each) => ({ key: each.approval_id, state: each.reason, build: () => request(each) })),
      rest > 0 && { key: "rest", build: () => h("p.muted", null, "More appear as these are decided.") },
    ]);
  }
}

/** @param {protocol.Approval} approval */
function request(approval) {
  const { tool_name, session_id, mode, created_at, reason, input, run_metadata } = approval;
  const where = h("a", { href: linkTo({ sessionId: session_id, tab: "chat" }) }, session_id);
  const facts = h("small.clip", null, where, ` · ${mode} · ${clock(created_at)}`);
  return h(
    "div.entry.roomy",
    null,
    h("div.row", null, h("div.grow", null, h("strong.mono.clip", null, tool_name), facts), decisionButtons(approval)),
    reason && h("p.text", null, `The model says: ${reason}`),
    json(input),
    Object.keys(run_metadata).length > 0 && collapsible("Run metadata", () => json(run_metadata)),
  );
}

/** @param {protocol.Approval} approval */
function record(approval) {
  const { tool_name, input, reason, status, created_at } = approval;
  const summary = [
    h("strong.mono.clip", null, tool_name),
    h("span.muted.grow.clip", null, excerpt(reason || stringifyJson(input))),
    h("small", null, clock(created_at)),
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
