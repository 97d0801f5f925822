// The session's provider, system prompt and built-in toolsets.

/** @import { protocol } from "../../sdk/js/index.js" */
/** @import { Values } from "../lib/forms.js" */
/** @import { Panel } from "../lib/panel.js" */
import { stringifyJson } from "../../sdk/js/index.js";
import { fill, h, show } from "../lib/dom.js";
import { openDialog, field, form, parseJson, checkboxField } from "../lib/forms.js";
import { throttled } from "../lib/throttle.js";
import { SessionPanel } from "../lib/session-panel.js";
import { badge, button, card } from "../lib/widgets.js";
import { notify, reportUnlessOffline } from "../state/store.js";

const PROTOCOLS = { openai: "OpenAI chat", openai_responses: "OpenAI responses", claude: "Claude", ollama: "Ollama" };
const NUMBERS = ["max_tokens", "temperature", "context_window_tokens"];
const MEDIA = {
  supports_image: "Accepts images",
  supports_audio: "Accepts audio",
  supports_video: "Accepts video",
  supports_documents: "Accepts PDFs",
};

export class Settings extends SessionPanel {
  /** @type {Panel["sources"]} */
  sources = ["session"];
  #provider = h("div");
  #prompt = h("div");
  #toolsets = h("div");
  #models = h("datalist", { id: "models" });
  #profiles = h("datalist", { id: "profiles" });
  #saves = 0;

  build() {
    this.append(h("div.page", null, this.#provider, this.#prompt, this.#toolsets), this.#models, this.#profiles);
    this.#loadSuggestions();
  }

  /** Loads suggestions in the background, because the provider may be slow or down. */
  #loadSuggestions() {
    this.session.providerModels().then(({ models, profiles }) => {
      fill(
        this.#models,
        models.map(({ id }) => h("option", { value: id })),
      );
      fill(
        this.#profiles,
        ["default", ...profiles.map(({ name }) => name)].map((value) => h("option", { value })),
      );
    }, reportUnlessOffline);
  }

  load = throttled(async () => {
    const { session } = this;
    const [provider, prompt, info] = await Promise.all([
      session.providerGet(),
      session.systemPromptGet(),
      session.info(),
    ]);
    show(this.#provider, [provider, this.#saves], () => this.#providerCard(provider));
    show(this.#prompt, prompt, () => this.#promptCard(prompt));
    show(this.#toolsets, info.toolsets, () => this.#toolsetCard(info.toolsets));
  }, reportUnlessOffline);

  /** @param {Promise<unknown>} change */
  async #save(change) {
    await change;
    notify("Saved. It applies from the next model call.");
    void this.watch.refresh();
  }

  /** @param {protocol.ProviderInfo} info */
  #providerCard({ provider, is_override }) {
    /** @type {Values} */
    const before = {
      profile: provider.profile ?? "default",
      protocol: provider.protocol,
      base_url: provider.base_url,
      api_key: "",
      model: provider.model,
      context_window_tokens: `${provider.context_window_tokens}`,
      max_tokens: `${provider.max_tokens ?? ""}`,
      temperature: `${provider.temperature ?? ""}`,
      thinking: `${provider.thinking ?? ""}`,
      tools_mode: provider.tools_mode,
      extra_body: stringifyJson(provider.extra_body),
      provider_tools: stringifyJson(provider.provider_tools),
      supports_image: `${provider.supports_image}`,
      supports_audio: `${provider.supports_audio}`,
      supports_video: `${provider.supports_video}`,
      supports_documents: `${provider.supports_documents}`,
    };
    /** @type {(label: string, name: string, options?: object) => HTMLElement} */
    const setting = (label, name, options) => field(label, name, { value: before[name], ...options });
    const whole = { type: "number", min: 1, placeholder: "The provider's default" };
    const key = { type: "password", autocomplete: "new-password", placeholder: provider.api_key || "None" };
    const fields = h(
      "div.grid",
      null,
      setting("Profile", "profile", { list: "profiles" }),
      setting("API", "protocol", { choices: PROTOCOLS }),
      setting("Model", "model", { list: "models" }),
      setting("Base URL", "base_url"),
      setting("API key", "api_key", { ...key, hint: "It is never shown again." }),
      setting("Context window", "context_window_tokens", whole),
      setting("Max output tokens", "max_tokens", whole),
      setting("Temperature", "temperature", { ...whole, min: 0, max: 2, step: "any" }),
      setting("Thinking", "thinking", { placeholder: "true, false, an effort or tokens" }),
      setting("Tool calls", "tools_mode", { choices: { standard: "Native", text_match: "Matched in text" } }),
      setting("Extra body", "extra_body", { class: "mono" }),
      setting("Provider tools", "provider_tools", { class: "mono", hint: "A JSON list, in the provider's format." }),
      Object.entries(MEDIA).map(([name, label]) => setting(label, name, { choices: { true: "Yes", false: "No" } })),
    );
    /** @param {protocol.ProviderUpdate} change */
    const update = async (change) => {
      await this.#save(this.session.providerUpdate(change));
      // Rebuild the form even if only the key changed, so that the key is removed from the page.
      this.#saves++;
      this.#loadSuggestions();
    };
    const reset = is_override && button("Use the default", () => update({ reset: true }), { writes: true });
    const body = form({ fields, submit: "Save provider", others: reset, act: (now) => update(changes(before, now)) });
    return card("Provider", badge(is_override ? "this session's own" : "kernel default"), body);
  }

  /** @param {protocol.Prompt} prompt */
  #promptCard({ system_prompt, is_session_override }) {
    const text = field("System prompt", "system_prompt", { rows: 5, value: system_prompt });
    const forAll = () =>
      openDialog("Set the default prompt", {
        text: "Every session of this tenant that has no prompt of its own gets this one.",
        fields: [],
        submit: "Set default",
        act: () =>
          this.#save(this.watch.client.systemPromptSet({ system_prompt: text.querySelector("textarea")?.value ?? "" })),
      });
    const body = form({
      fields: text,
      submit: "Save prompt",
      others: button("Make it the default", forAll, { writes: true }),
      act: ({ system_prompt }) => this.#save(this.session.systemPromptSet({ system_prompt })),
    });
    return card("Prompt", badge(is_session_override ? "this session's own" : "tenant default"), body);
  }

  /** @param {string[]} toolsets */
  #toolsetCard(toolsets) {
    const fields = [
      checkboxField(
        "Context: the model pins, evicts and searches its own history",
        "context",
        toolsets.includes("context"),
      ),
      checkboxField("Agents: the model hands tasks to child agents", "agents", toolsets.includes("agents")),
    ];
    const act = (/** @type {Values} */ checked) => {
      return this.#save(this.session.update({ toolsets: /** @type {any} */ (Object.keys(checked)) }));
    };
    return card("Built-in toolsets", [], form({ fields, submit: "Save toolsets", act }));
  }
}

/**
 * Returns only the edited fields, so that the other fields keep following the profile.
 * @param {Values} before
 * @param {Values} now
 */
function changes(before, now) {
  const edited = Object.entries(now).filter(([name, value]) => value.trim() !== before[name]);
  return Object.fromEntries(
    edited.map(([name, given]) => {
      const value = given.trim();
      if (!value) throw new Error(`${name} cannot be unset alone; choose "Use the default", then set the others.`);
      if (name === "extra_body") return [name, parseJson("The extra body", value)];
      if (name === "provider_tools") return [name, parseJson("The list of provider tools", value)];
      if (name in MEDIA) return [name, value === "true"];
      if (name === "thinking") return [name, /^(true|false|\d+)$/.test(value) ? JSON.parse(value) : value];
      return [name, NUMBERS.includes(name) ? Number(value) : value];
    }),
  );
}

customElements.define("ak-settings", Settings);
