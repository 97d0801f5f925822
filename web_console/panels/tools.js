// The tools that the model is offered, who runs them, and the calls that wait for a result.

/** @import { protocol } from "../../sdk/js/index.js" */
/** @import { Panel } from "../lib/panel.js" */
import { holdIfMoved } from "../lib/click-guard.js";
import { fill, h, patch } from "../lib/dom.js";
import { count, dateTime, excerpt } from "../lib/format.js";
import { openDialog, field, form, parseJson, checkboxField } from "../lib/forms.js";
import { throttled } from "../lib/throttle.js";
import { SessionPanel } from "../lib/session-panel.js";
import { badge, button, card, collapsible, json } from "../lib/widgets.js";
import { CONSOLE_ID, registerTool } from "../state/console-tools.js";
import { navigate } from "../state/route.js";
import { messageOf, notify, reportUnlessOffline } from "../state/store.js";

const EXAMPLE_SCHEMA = { type: "object", properties: { query: { type: "string" } } };
const STATES = {
  awaiting_approval: "needs approval",
  pending: "waiting",
  delivered: "delivered",
  claimed: "running",
  detached: "waiting",
};

export class Tools extends SessionPanel {
  /** @type {Panel["sources"]} */
  sources = ["session", "tenant"];
  #calls = h("div.entries");
  #tools = h("div.entries");
  /** @type {Set<string>} */
  #opened = new Set();

  build() {
    const register = button("Register a tool", () => this.#register(), { icon: "plus", writes: true });
    this.append(h("div.page", null, card("Pending calls", [], this.#calls), card("Tools", register, this.#tools)));
  }

  load = throttled(async () => {
    const [{ tools }, { calls }] = await Promise.all([this.session.toolList(), this.session.toolCallList()]);
    const parts = [
      !calls.length && { key: "", build: () => h("p.muted", null, "No call is waiting for a result.") },
      ...calls.map((call) => ({
        key: call.call_id,
        state: call.state === "awaiting_approval",
        build: () =>
          this.#call(
            call,
            tools.find((tool) => tool.name === call.tool_name),
          ),
      })),
    ];
    holdIfMoved(this.#calls, () => patch(this.#calls, parts));
    // Replace only the badge, so that a result that is being typed is kept.
    for (const [index, call] of calls.entries()) {
      this.#calls.children[index].querySelector(".badge")?.replaceWith(badge(STATES[call.state]));
    }
    const none = "This session is offered no tools. Register one from your code, or here to answer it by hand.";
    patch(this.#tools, [
      !tools.length && { key: "", build: () => h("p.muted", null, none) },
      ...tools.map((tool) => ({ key: tool.name, state: tool, build: () => this.#tool(tool) })),
    ]);
  }, reportUnlessOffline);

  /**
   * @param {protocol.OpenCall} call
   * @param {protocol.ToolSummary | undefined} tool
   */
  #call({ call_id, tool_name, state, input, created_at }, tool) {
    const hint = tool?.executors ? "An executor may be running this call. The first result wins." : undefined;
    const answer = form({
      fields: field("Result", "result", { rows: 2, required: true, hint }),
      others: checkboxField("As an error", "is_error"),
      submit: "Send result",
      act: async ({ result, is_error }) => {
        const { accepted } = await this.watch.client.toolExecuteResult({
          call_id,
          result,
          is_error: Boolean(is_error),
        });
        if (!accepted) notify("The call already has a result, so this result was not used.", true);
      },
    });
    const decide = button("Decide in the inbox", () => navigate({ tab: "approvals" }), { className: "link" });
    return h(
      "div.entry.roomy",
      null,
      h(
        "div.row",
        null,
        h("strong.mono.clip", null, tool_name),
        h("small.grow.clip", null, `${dateTime(created_at)} · ${call_id}`),
        badge(""),
      ),
      json(input),
      state === "awaiting_approval" ? decide : answer,
    );
  }

  /** @param {protocol.ToolSummary} tool */
  #tool({ name, description, shared, executors, client_id, tags }) {
    const isBuiltIn = client_id === "kernel";
    const runner = isBuiltIn ? "built in" : client_id === CONSOLE_ID ? "answered here" : count(executors, "executor");
    const presence = badge(runner);
    if (!isBuiltIn && client_id !== CONSOLE_ID) presence.dataset.tone = executors ? "good" : "warn";
    const summary = [
      h("strong.mono.clip", null, name),
      h("span.muted.grow.clip", null, excerpt(description)),
      ...tags.slice(0, 3).map((tag) => h("span.badge", null, excerpt(tag, 20))),
      shared && badge("shared"),
      presence,
    ];
    const body = () => {
      const details = h("div");
      this.session.toolGet({ tool_name: name }).then(
        ({ tool, registration }) => fill(details, json({ ...registration, input_schema: tool.input_schema })),
        (error) => fill(details, messageOf(error)),
      );
      return [details, !shared && !isBuiltIn && button("Unregister", () => this.#unregister(name), { writes: true })];
    };
    return h("div.entry", null, collapsible(summary, body, { className: "tool", key: name, opened: this.#opened }));
  }

  /** @param {string} name */
  #unregister(name) {
    const text = `The model is no longer offered ${name} in this session, whoever registered it.`;
    openDialog("Unregister tool", {
      text,
      fields: [],
      submit: "Remove",
      danger: true,
      act: () => this.session.unregister(name),
    });
  }

  #register() {
    const approvals = {
      never: "Not needed",
      blocking: "The run waits for it",
      deferred: "The run continues meanwhile",
    };
    openDialog("Register a tool", {
      text: "Its calls wait here for up to an hour, for you to answer by hand. If a backend later shares a tool of this name, the console removes yours when it next has this session open.",
      fields: [
        field("Name", "tool_name", { required: true }),
        field("Description", "description"),
        field("Input schema", "schema", { rows: 8, class: "mono", value: JSON.stringify(EXAMPLE_SCHEMA, null, 2) }),
        field("Approval", "approval", { choices: approvals }),
      ],
      submit: "Register",
      act: ({ tool_name, description, schema, approval }) =>
        registerTool(this.session, {
          tool_name: tool_name.trim(),
          description,
          schema: schema.trim() ? parseJson("The schema", schema) : undefined,
          approval: /** @type {protocol.ToolRegister["approval"]} */ (approval),
        }),
    });
  }
}

customElements.define("ak-tools", Tools);
