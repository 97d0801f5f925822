// One agent: any of its versions, a comparison of two, and what can be done with them.

/** @import { Client, protocol } from "../../../sdk/js/index.js" */
/** @import { Child } from "../../lib/dom.js" */
import { fill, h } from "../../lib/dom.js";
import { inPlainWords } from "../../lib/error-wording.js";
import { dateTime } from "../../lib/format.js";
import { openDialog } from "../../lib/forms.js";
import { button, card } from "../../lib/widgets.js";
import { linkTo, navigate, newSessionId } from "../../state/route.js";
import { notify, store } from "../../state/store.js";
import { changesView, settingsView } from "./content.js";
import { openEditor } from "./editor.js";
import { definitionOf, isConflict, oldestVersion } from "./versions.js";

/**
 * @param {Client} client
 * @param {protocol.Agent} newest
 */
export function agentView(client, newest) {
  const cards = h("div.cards");
  void loadInto(cards, async () => {
    const oldest = await oldestVersion(client, newest);
    const versions = Array.from({ length: newest.version - oldest + 1 }, (_, index) => newest.version - index);
    return [versionCard(client, newest, versions), versions.length > 1 && compareCard(client, newest.name, versions)];
  });
  const heading = h(
    "div.row.wrap",
    null,
    h("h2.grow.crumbs", null, h("a", { href: linkTo({ page: "agents" }) }, "All agents"), " / ", newest.name),
    button("Delete", () => confirmDelete(client, newest.name), { writes: true }),
    button("Edit", () => openEditor(client, newest), { className: "primary", writes: true }),
  );
  return h("div.cards", null, heading, cards);
}

/**
 * @param {Client} client
 * @param {protocol.Agent} newest
 * @param {number[]} versions
 */
function versionCard(client, newest, versions) {
  const body = h("div.card-body");
  const update = () =>
    loadInto(body, async () => {
      const agent = await client.agentGet({ name: newest.name, version: Number(choice.value) });
      const restore = () => confirmRestore(client, agent, newest);
      const actions = h(
        "div.row.wrap",
        null,
        h("small.grow.whole", null, `Saved ${dateTime(agent.created_at)}`),
        agent.version !== newest.version && button(`Restore version ${agent.version}`, restore, { writes: true }),
        button(`Try version ${agent.version}`, () => tryVersion(client, agent), { writes: true }),
      );
      return [actions, settingsView(agent)];
    });
  const choice = versionChoice("Version", versions, versions[0], update);
  void update();
  return card("Settings", choice, body);
}

/**
 * @param {Client} client
 * @param {string} name
 * @param {number[]} versions
 */
function compareCard(client, name, versions) {
  const body = h("div.card-body");
  const update = () =>
    loadInto(body, async () => {
      const chosen = [from, to].map(({ value }) => client.agentGet({ name, version: Number(value) }));
      const [before, after] = await Promise.all(chosen);
      return changesView(before, after);
    });
  const from = versionChoice("Compare from", versions, versions[1], update);
  const to = versionChoice("Compare to", versions, versions[0], update);
  void update();
  return card("Compare", [from, h("small.whole", null, "to"), to], body);
}

/**
 * @param {string} label
 * @param {number[]} versions
 * @param {number} chosen
 * @param {() => unknown} onchange
 * @returns {HTMLSelectElement}
 */
function versionChoice(label, versions, chosen, onchange) {
  const options = versions.map((value) => h("option", { value, selected: value === chosen }, `Version ${value}`));
  return h("select", { "aria-label": label, onchange }, options);
}

/**
 * If loads overlap, the last one to start wins.
 * @param {HTMLElement} parent
 * @param {() => Promise<Child>} load
 */
async function loadInto(parent, load) {
  const placeholder = h("p.muted", null, "Loading…");
  fill(parent, placeholder);
  const loaded = await load().catch((error) => h("p.problem", { role: "alert" }, inPlainWords(error)));
  if (placeholder.parentNode) fill(parent, loaded);
}

/**
 * @param {Client} client
 * @param {protocol.Agent} agent
 */
async function tryVersion(client, { name, version }) {
  const sessionId = newSessionId("trial");
  await client.session(sessionId).update({ agent: name, agent_version: version, title: `${name}, version ${version}` });
  navigate({ sessionId, tab: "chat" });
}

/**
 * @param {Client} client
 * @param {protocol.Agent} agent
 * @param {protocol.Agent} newest
 */
function confirmRestore(client, agent, newest) {
  openDialog(`Restore version ${agent.version}`, {
    text: "Its settings become a new version. Sessions that are not pinned use that version from their next run.",
    fields: [changesView(newest, agent)],
    submit: "Restore",
    async act() {
      const restored = {
        ...definitionOf(agent),
        name: agent.name,
        from_version: agent.version,
        expected_version: newest.version,
      };
      try {
        const { version, created } = await client.agentPut(restored);
        notify(created ? `Restored as version ${version}.` : `Version ${version} already has these settings.`);
      } catch (cause) {
        if (!isConflict(cause)) throw cause;
        throw new Error("Not restored: someone has just changed this agent. Cancel, and check it again.", { cause });
      } finally {
        store.changed("route");
      }
    },
  });
}

/**
 * @param {Client} client
 * @param {string} name
 */
function confirmDelete(client, name) {
  openDialog(`Delete ${name}`, {
    text: "No version can be restored afterwards. Runs in progress finish, but the agent's sessions and schedules can start no more.",
    fields: [],
    submit: "Delete",
    danger: true,
    act: () => client.agentDelete({ name }),
    done: () => navigate({ page: "agents" }),
  });
}
