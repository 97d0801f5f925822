// Dialogs that add an outside agent, create a local agent, and show an agent's card.

/** @import { Agent } from "./api.js" */
import { fill, h } from "../lib/dom.js";
import { checkboxField, field, openDialog } from "../lib/forms.js";
import { button, collapsible, json } from "../lib/widgets.js";
import { messageOf, notify } from "../state/store.js";
import { call } from "./api.js";
import { hub, refresh } from "./state.js";

/** @typedef {{ name: string, description: string, url: string }} Offer */

export function addAgent() {
  /** @type {Offer[] | undefined} */
  let offers;
  let typedToken = "";
  openDialog("Add an agent", {
    fields: [
      field("URL", "url", { required: true, hint: "The URL of an agent, of its card, or of a gateway." }),
      field("Name", "name", { hint: "What you type after @. If empty, the name comes from the card." }),
      field("Token", "token", { type: "password", hint: "Optional. It is sent only to this URL's origin." }),
    ],
    submit: "Add",
    async act(body, signal) {
      ({ offers } = await call("POST", "agents", { body, signal }));
      typedToken = body.token;
    },
    done: () => (offers ? chooseAgents(offers, typedToken) : refresh()),
  });
}

/**
 * @param {Offer[]} offers
 * @param {string} token
 */
function chooseAgents(offers, token) {
  const added = new Set();
  openDialog("Choose agents", {
    text: "This URL is a gateway with several agents.",
    fields: offers.map(({ name, description }, index) =>
      h("div.field", null, checkboxField(name, `${index}`, true), h("small", null, description)),
    ),
    submit: "Add",
    async act(chosen, signal) {
      const problems = [];
      for (const [index, { name, url }] of offers.entries()) {
        if (!chosen[index] || added.has(url)) continue;
        try {
          await call("POST", "agents", { body: { url, token }, signal });
          added.add(url);
        } catch (error) {
          problems.push(`${name}: ${messageOf(error)}`);
        }
      }
      if (problems.length) throw new Error(problems.join(" "));
    },
    done: refresh,
  });
}

export function createAgent() {
  openDialog("Create an agent", {
    text: "The agent is stored in the kernel, and published over A2A at once.",
    fields: [
      field("Name", "name", { required: true }),
      field("Description", "description", { hint: "Shown on its card." }),
      field("Prompt", "prompt", { rows: 4, hint: "If empty, the default prompt applies." }),
      field("Profile", "profile", { hint: "A provider profile. If empty, the default provider is used." }),
      field("Tools", "tools", { value: "*", hint: "Names or globs of shared tools, with commas. If empty, none." }),
    ],
    submit: "Create",
    act: ({ tools, ...fields }) =>
      call("POST", "definitions", { body: { ...fields, tools: tools.split(/[\s,]+/).filter(Boolean) } }),
    done: refresh,
  });
}

/** @param {Agent} agent */
export function showCard(agent) {
  const known = agent.problem ? h("p.callout.bad", null, agent.problem) : h("p.muted", null, "Reading its card…");
  const content = h("div.stack", { "aria-live": "polite" }, known);
  const close = () => dialog.close();
  const remove = () => (close(), removeAgent(agent));
  const mention = () => (close(), dispatchEvent(new CustomEvent("mention", { detail: agent.name })));
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog",
    { "aria-label": `@${agent.name}`, onclose: () => dialog.remove() },
    h("h2", null, `@${agent.name}`),
    h("p.muted", null, h("span.mono", null, agent.url), agent.has_token && " · with a token"),
    content,
    h(
      "div.row.end",
      null,
      button("Close", close),
      !hub.isReadOnly && agent.source === "added" && button("Remove", remove, { className: "risky" }),
      !hub.isReadOnly && button("Write to it", mention, { className: "primary" }),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  call("GET", "card", { query: { agent: agent.id } }).then(
    (card) => fill(content, cardView(card)),
    (error) => fill(content, h("p.callout.bad", null, messageOf(error))),
  );
}

/** @param {any} card In the JSON form of A2A 1.0. */
function cardView(card) {
  /** @type {(items: any[] | undefined, text?: (item: any) => string) => string} */
  const list = (items, text = String) => (items ?? []).map(text).join("\n");
  const facts = {
    Name: card.name,
    Description: card.description,
    Version: card.version,
    Skills: list(card.skills, (skill) => [skill.name, skill.description].filter(Boolean).join(": ")),
    Accepts: card.defaultInputModes?.join(", "),
    Produces: card.defaultOutputModes?.join(", "),
    Protocols: list(card.supportedInterfaces, (each) => `${each.protocolBinding} ${each.protocolVersion ?? ""}`),
    Streams: card.capabilities?.streaming ? "Yes" : "No",
  };
  const rows = Object.entries(facts).flatMap(([name, text]) =>
    text ? [h("dt", null, name), h("dd.text", null, text)] : [],
  );
  return [h("dl.hub-card", null, rows), collapsible("The card as JSON", () => json(card))];
}

/** @param {Agent} agent */
function removeAgent({ id, name }) {
  openDialog(`Remove @${name}?`, {
    text: "The hub forgets its URL and token, and no longer calls it. Your conversations stay.",
    fields: [],
    submit: "Remove",
    danger: true,
    act: () => call("DELETE", "agents", { query: { agent: id } }),
    done: () => notify(`Removed @${name}.`),
  });
}
