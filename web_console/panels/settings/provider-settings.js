// The form for the session's provider.

/** @import { Session, protocol } from "../../../sdk/js/index.js" */
/** @import { Values } from "../../lib/forms.js" */
import { h } from "../../lib/dom.js";
import { field, form, openDialog } from "../../lib/forms.js";
import { editsOf, formValues, isSameOrigin } from "../../state/session/provider-edits.js";
import { notify } from "../../state/store.js";

const PROTOCOLS = { openai: "OpenAI chat", openai_responses: "OpenAI responses", claude: "Claude", ollama: "Ollama" };
const WHOLE = { type: "number", min: 1, placeholder: "The provider's default" };
const YES_OR_NO = { choices: { true: "Yes", false: "No" } };
/** @type {Record<string, [label: string, options?: object]>} */
const FIELDS = {
  profile: ["Profile", { list: "profiles" }],
  protocol: ["API", { choices: PROTOCOLS }],
  model: ["Model", { list: "models" }],
  base_url: ["Base URL"],
  api_key: ["API key", { type: "password", autocomplete: "new-password", hint: "It is never shown again." }],
  context_window_tokens: ["Context window", WHOLE],
  max_tokens: ["Max output tokens", WHOLE],
  temperature: ["Temperature", { ...WHOLE, min: 0, max: 2, step: "any" }],
  thinking: ["Thinking", { placeholder: "true, false, an effort or tokens" }],
  tools_mode: ["Tool calls", { choices: { standard: "Native", text_match: "Matched in text" } }],
  extra_body: ["Extra body", { class: "mono" }],
  provider_tools: ["Provider tools", { class: "mono", hint: "A JSON list, in the provider's format." }],
  supports_image: ["Accepts images", YES_OR_NO],
  supports_audio: ["Accepts audio", YES_OR_NO],
  supports_video: ["Accepts video", YES_OR_NO],
  supports_documents: ["Accepts PDFs", YES_OR_NO],
};

/**
 * @param {Session} session
 * @param {protocol.Provider} provider
 * @param {Record<string, protocol.Setting>} origins
 * @param {{ saved: () => void, others: HTMLElement | false }} options
 */
export function providerForm(session, provider, origins, { saved, others }) {
  const before = formValues(provider);
  const fields = Object.entries(FIELDS).map(([name, [label, options]]) => {
    const placeholder = name === "api_key" && (provider.api_key || "None");
    return field(label, name, { value: before[name], placeholder, ...options });
  });

  /**
   * @param {protocol.ProviderUpdate} change
   * @param {string[]} cleared
   */
  async function save(change, cleared) {
    const result = await session.providerUpdate({
      ...change,
      ...(cleared.includes("profile") && { profile: "default" }),
      unset: /** @type {protocol.ProviderUpdate["unset"]} */ (cleared.filter((name) => name !== "profile")),
    });
    saved();
    const after = formValues(result.provider);
    for (const name of cleared.filter((name) => after[name])) {
      notify(`"${FIELDS[name][0]}" is now ${after[name]}, from the profile, the agent or the defaults.`);
    }
  }

  /** @param {Values} now */
  async function act(now) {
    const { change, cleared } = editsOf(before, now);
    const inherited = cleared.find((name) => origins[name].source !== "session");
    if (inherited) {
      throw new Error(`This session did not set "${FIELDS[inherited][0]}", so it cannot clear it. Enter a value.`);
    }
    const loss = keyLoss(provider, origins, change, cleared);
    if (!loss) return save(change, cleared);
    openDialog("The saved API key will be dropped", {
      text: loss,
      fields: field("API key", "api_key", { ...FIELDS.api_key[1], hint: "Leave it empty to save without this key." }),
      submit: "Save",
      act: ({ api_key }) => save({ ...change, api_key: api_key.trim() || undefined }, cleared),
    });
  }

  return form({ fields: h("div.grid", null, fields), submit: "Save provider", others, act });
}

/**
 * Says why the edit would drop the saved key, if it would.
 * @param {protocol.Provider} provider
 * @param {Record<string, protocol.Setting>} origins
 * @param {protocol.ProviderUpdate} change
 * @param {string[]} cleared
 */
function keyLoss(provider, origins, change, cleared) {
  if (!provider.api_key || change.api_key) return "";
  if (change.base_url && !change.profile && !isSameOrigin(provider.base_url, change.base_url)) {
    return "A key is sent only to the server that it was saved for. Enter the key for the new Base URL.";
  }
  if (origins.api_key.source !== "session") return "";
  if (!change.profile && !cleared.includes("profile") && !cleared.includes("base_url")) return "";
  return "A key is not carried over to another profile or server. Enter the key again, unless the profile has one.";
}
