// One entry of a conversation: the user's message, or an agent's answer with its task's state and controls.

/** @import { Entry } from "./api.js" */
import { h, show } from "../lib/dom.js";
import { clock, dateTime } from "../lib/format.js";
import { field, form } from "../lib/forms.js";
import { button, copyButton } from "../lib/widgets.js";
import { messageOf } from "../state/store.js";
import { call } from "./api.js";
import { drawParts } from "./parts.js";
import { hub } from "./state.js";

const SLOW_MS = 3000;

/** @type {Record<string, [label: string, tone: string]>} */
const STATES = {
  sending: ["sending", "busy"],
  submitted: ["submitted", "busy"],
  working: ["working", "busy"],
  "input-required": ["needs input", "warn"],
  "auth-required": ["needs authorization", "warn"],
  completed: ["completed", "good"],
  canceled: ["cancelled", ""],
  failed: ["failed", "bad"],
  rejected: ["rejected", "bad"],
  undelivered: ["not delivered", "bad"],
  unknown: ["outcome unknown", "bad"],
};

/** @param {string} state */
export function stateBadge(state) {
  const [label, tone] = Object.hasOwn(STATES, state) ? STATES[state] : [state, ""];
  return h("span.badge", { "data-tone": tone }, label);
}

export class EntryView {
  #header = h("header");
  #parts = h("div.stack");
  #status = h("div.stack.hub-status");
  #problem = h("p.problem");
  #reply = h("div");
  #failure = h("p.problem", { role: "alert" });
  #delay = h("p.muted", { hidden: true }, "The agent is slow to answer. You can wait, or cancel.");
  #delayTimer = 0;
  #revision = 0;
  #forward;

  /**
   * @param {Entry} entry
   * @param {(entry: Entry) => void} forward
   */
  constructor(entry, forward) {
    this.#forward = forward;
    this.element =
      entry.answers === null
        ? h("article.message.user", { "aria-label": "You" }, this.#header, h("div.bubble", null, this.#parts))
        : h("article.message.hub-answer", { "aria-label": `@${entry.agent_name}` }, [
            this.#header,
            this.#parts,
            this.#status,
            this.#problem,
            this.#delay,
            this.#reply,
            this.#failure,
          ]);
  }

  /** @param {Entry} entry */
  draw(entry) {
    if (entry.revision === this.#revision) return;
    this.#revision = entry.revision;
    drawParts(this.#parts, entry.id, entry.parts);
    if (entry.answers === null) return show(this.#header, null, () => userHeader(entry));
    const { state, is_open, is_waiting, can_resend, task_id } = entry;
    if (this.element.dataset.state !== state) this.#failure.textContent = "";
    this.element.dataset.state = state;
    show(this.#header, [state, is_open, can_resend, task_id], () => this.#agentHeader(entry));
    drawParts(this.#status, entry.id, entry.status);
    this.#problem.textContent = entry.problem;
    clearTimeout(this.#delayTimer);
    this.#delay.hidden = true;
    if (state === "sending") this.#delayTimer = setTimeout(() => (this.#delay.hidden = false), SLOW_MS);
    show(
      this.#reply,
      [is_waiting, entry.approval_id],
      () => is_waiting && !hub.isReadOnly && replyForm(entry, this.#attempt),
    );
  }

  /**
   * Shows a failure in the entry, because a toast would cover the entries' buttons.
   * @param {Promise<unknown>} request
   */
  #attempt = async (request) => {
    this.#failure.textContent = "";
    try {
      await request;
    } catch (error) {
      this.#failure.textContent = messageOf(error);
      this.#failure.scrollIntoView({ block: "nearest" });
    }
  };

  /** @param {Entry} entry */
  #agentHeader(entry) {
    const { id, agent_name, state, task_id, is_open, can_resend } = entry;
    const small = { className: "small" };
    const hasAnswer = !is_open && entry.parts.length + entry.status.length > 0;
    const text = () =>
      [...entry.parts, ...entry.status].flatMap((part) => ("text" in part ? [part.text] : [])).join("\n\n");
    return h(
      "div.row.wrap",
      null,
      h("b.clip", { title: task_id && `Task ${task_id}` }, `@${agent_name}`),
      stateBadge(state),
      h("small.grow.clip", null, clock(entry.created_at)),
      hasAnswer && copyButton(text),
      !hub.isReadOnly && [
        hasAnswer && button("Forward", () => this.#forward(entry), small),
        is_open && button("Cancel", () => this.#attempt(call("POST", `entries/${id}/cancel`)), small),
        can_resend && button("Send again", () => this.#attempt(call("POST", `entries/${id}/resend`)), small),
      ],
    );
  }
}

/** @param {Entry} entry */
function userHeader({ id, created_at }) {
  const names = [...hub.entries.values()].filter((each) => each.answers === id).map((each) => `@${each.agent_name}`);
  return h("small", null, `You to ${names.join(", ")} · ${dateTime(created_at)}`);
}

/**
 * @param {Entry} entry
 * @param {(request: Promise<unknown>) => Promise<void>} attempt
 */
function replyForm({ id, agent_name, approval_id }, attempt) {
  /** @param {object} content */
  const reply = (content) =>
    call("POST", "messages", { body: { conversation: hub.conversationId, reply_to: id, ...content } });
  if (!approval_id) {
    const fields = field(`Your answer to @${agent_name}`, "text", { required: true });
    return form({ fields, submit: "Answer", act: ({ text }) => reply({ text }) });
  }
  const reason = field("Reason, if you deny", "reason");
  /** @param {object} decision */
  const decide = (decision) => attempt(reply({ data: JSON.stringify({ ...decision, approval_id }) }));
  // Not a form, in which Enter after a reason for denying would approve.
  const deny = button("Deny", () => decide({ approve: false, reason: reason.querySelector("input")?.value }));
  const approve = button("Approve", () => decide({ approve: true }), { className: "primary" });
  return h("div.form", null, reason, h("div.row.end", null, deny, approve));
}
