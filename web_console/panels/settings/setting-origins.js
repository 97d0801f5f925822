// Each setting of a session, with the layer that it comes from.

/** @import { protocol } from "../../../sdk/js/index.js" */
import { stringifyJson } from "../../../sdk/js/index.js";
import { h } from "../../lib/dom.js";
import { excerpt } from "../../lib/format.js";
import { openDialog } from "../../lib/forms.js";
import { badge, button, card } from "../../lib/widgets.js";
import { linkTo } from "../../state/route.js";

/** @typedef {Exclude<keyof protocol.EffectiveSettings, "handoffs">} Resettable */

const GROUPS = /** @type {const} */ ({
  system_prompt: "Prompt",
  provider: "Provider",
  toolsets: "Built-in toolsets",
  shared_tools: "Shared tools",
  handoffs: "Hand-offs",
  limits: "Limits",
  context: "Context",
  hooks: "Hooks",
  retention_days: "Retention",
});
const SOURCES = { run: "this run", session: "session", agent: "agent", tenant: "default" };
const TONES = { run: "warn", session: "busy", agent: "good", tenant: "" };

/**
 * @param {protocol.SessionInfo} info
 * @param {(group: Resettable) => Promise<void>} reset
 */
export function originsCard({ settings, agent, agent_version, agent_pinned }, reset) {
  const groups = /** @type {(keyof typeof GROUPS)[]} */ (Object.keys(GROUPS)).map((group) => {
    const given = settings[group];
    const byName = /** @type {Record<string, protocol.Setting>} */ ("source" in given ? { [group]: given } : given);
    const rows = Object.entries(byName);
    const isOwn = group !== "handoffs" && rows.some(([, { source }]) => source === "session");
    const drop = isOwn && button("Reset", () => confirmReset(group, reset), { className: "small", writes: true });
    return h(
      "tbody",
      { "aria-label": `${GROUPS[group]} settings` },
      h("tr", null, h("th", { scope: "rowgroup", colspan: 2 }, GROUPS[group]), h("td", null, drop)),
      rows.map(([name, setting]) => row(name, setting)),
    );
  });
  const version = agent_version ? `version ${agent_version}${agent_pinned ? ", pinned" : ""}` : "deleted";
  const link = agent && h("a", { href: linkTo({ page: "agents", item: agent }) }, `${agent} (${version})`);
  const order = "A run's options win over the session's settings, those over the agent's, and those over the defaults.";
  return card(
    "Where each setting comes from",
    [],
    h("p.muted.origins-note", null, order, " ", link ? ["The agent is ", link, "."] : "This session has no agent."),
    h("table.origins", null, h("colgroup", null, h("col"), h("col"), h("col")), groups),
  );
}

/**
 * @param {string} name
 * @param {protocol.Setting} setting
 */
function row(name, { value, source }) {
  const text = typeof value === "string" ? value : stringifyJson(value);
  const isUnset = value === null || ["", "[]", "{}"].includes(text);
  const unset = name === "shared_tools" && value === null ? "All" : "None";
  const origin = badge(SOURCES[source]);
  origin.dataset.tone = TONES[source];
  return h(
    "tr",
    null,
    h("th", { scope: "row", title: name }, name.replaceAll("_", " ")),
    h("td", { class: isUnset && "muted" }, isUnset ? unset : excerpt(text)),
    h("td", null, origin),
  );
}

/**
 * @param {Resettable} group
 * @param {(group: Resettable) => Promise<void>} reset
 */
export function confirmReset(group, reset) {
  const key = group === "provider" ? ", with its API key" : "";
  openDialog(`Reset: ${GROUPS[group]}`, {
    text: `Drops what this session has set itself${key}. The agent's settings or the defaults then apply.`,
    fields: [],
    submit: "Reset",
    act: () => reset(group),
  });
}
