// Creates or edits an agent. A save never replaces a version that the user has not seen.

/** @import { Client, protocol } from "../../../sdk/js/index.js" */
/** @import { Values } from "../../lib/forms.js" */
import { fill, h } from "../../lib/dom.js";
import { field, form } from "../../lib/forms.js";
import { button, card } from "../../lib/widgets.js";
import { navigate } from "../../state/route.js";
import { notify, store } from "../../state/store.js";
import { applyEdits, trackEdits } from "../edits.js";
import { changesView } from "./content.js";
import { definitionFields, withEdits } from "./fields.js";
import { definitionOf, findAgent, isConflict } from "./versions.js";

/** @type {WeakMap<Client, Map<string, HTMLElement>>} An editor outlives its page, but not the sign-in. */
const editors = new WeakMap();
let lastId = 0;

/**
 * @param {Client} client
 * @param {string} name Empty for a new agent.
 */
export function editorOf(client, name) {
  return editors.get(client)?.get(name);
}

/**
 * @param {Client} client
 * @param {protocol.Agent} [base] The version to start from. If absent, the agent is new.
 * @param {Values} [edits]
 */
export function openEditor(client, base, edits = {}) {
  const definition = base ? definitionOf(base) : {};
  const fields = definitionFields(definition);
  const currentEdits = trackEdits(fields);
  applyEdits(fields, edits);
  const conflict = h("div.stack");
  const key = base?.name ?? "";

  const close = (item = key) => {
    editors.get(client)?.delete(key);
    if (editor.isConnected) navigate({ page: "agents", item });
  };
  /** @param {Values} values */
  async function save(values) {
    const name = base?.name ?? values.name.trim();
    const content = withEdits(definition, currentEdits());
    try {
      const { version, created } = await client.agentPut({ ...content, name, expected_version: base?.version ?? 0 });
      notify(created ? `Saved as version ${version}.` : `Version ${version} already has these settings.`);
      close(name);
    } catch (cause) {
      if (!isConflict(cause)) throw cause;
      if (!base) throw new Error("An agent with this name already exists. Choose another name.", { cause });
      const newest = await findAgent(client, name);
      if (!newest) throw new Error("Not saved: this agent was deleted while you were editing.", { cause });
      const rebase = () => openEditor(client, newest, currentEdits());
      fill(conflict, conflictView(base, newest, rebase));
      throw new Error(`Not saved: someone saved version ${newest.version} while you were editing.`, { cause });
    }
  }

  const nameField = !base && field("Name", "name", { required: true, maxlength: 128 });
  const body = form({
    fields: h("div.form", null, nameField, fields, conflict),
    submit: base ? "Save as a new version" : "Create agent",
    others: button("Cancel", () => close()),
    act: save,
  });
  const editor = card(
    base ? `Edit ${base.name}` : "New agent",
    base && h("small", null, `From version ${base.version}`),
    body,
  );
  editor.id = `editor-${++lastId}`;
  editors.set(client, (editors.get(client) ?? new Map()).set(key, editor));
  store.changed("route");
}

/**
 * @param {protocol.Agent} base
 * @param {protocol.Agent} newest
 * @param {() => unknown} rebase
 */
function conflictView(base, newest, rebase) {
  return h(
    "div.callout.warn.stacked",
    null,
    h("strong", null, `What changed from version ${base.version} to ${newest.version}`),
    changesView(base, newest),
    h("p", null, "You can continue from that version. Each field that you edited keeps your text in place of theirs."),
    button(`Continue from version ${newest.version}`, rebase),
  );
}
