// The session's provider, system prompt and built-in toolsets, and where each setting comes from.

/** @import { protocol } from "../../../sdk/js/index.js" */
/** @import { Values } from "../../lib/forms.js" */
/** @import { Panel } from "../../lib/panel.js" */
import { fill, h, show } from "../../lib/dom.js";
import { openDialog, field, form, checkboxField } from "../../lib/forms.js";
import { KeptEdits } from "../../lib/kept-edits.js";
import { throttled } from "../../lib/throttle.js";
import { SessionPanel } from "../../lib/session-panel.js";
import { badge, button, card } from "../../lib/widgets.js";
import { notify, reportUnlessOffline } from "../../state/store.js";
import { providerForm } from "./provider-settings.js";
import { confirmReset, originsCard } from "./setting-origins.js";

const OWN = "this session's own";

export class Settings extends SessionPanel {
  /** @type {Panel["sources"]} */
  sources = ["session", "tenant"];
  #provider = new KeptEdits();
  #prompt = new KeptEdits();
  #toolsets = new KeptEdits();
  #origins = h("div");
  #models = h("datalist", { id: "models" });
  #profiles = h("datalist", { id: "profiles" });

  build() {
    const forms = [this.#provider, this.#prompt, this.#toolsets].map(({ element }) => element);
    const page = h("div.page", null, forms, this.#origins);
    this.append(page, this.#models, this.#profiles);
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
    const [provider, info] = await Promise.all([this.session.providerGet(), this.session.info()]);
    const { settings, agent, agent_version, agent_pinned } = info;
    this.#provider.show([provider, settings.provider], () => this.#providerCard(provider, info));
    this.#prompt.show([settings.system_prompt, agent], () => this.#promptCard(info));
    this.#toolsets.show(info.toolsets, () => this.#toolsetCard(info.toolsets));
    show(this.#origins, [settings, agent, agent_version, agent_pinned], () =>
      originsCard(info, (group) => this.#save(this.session.update({ reset: [group] }))),
    );
  }, reportUnlessOffline);

  /** @param {Promise<unknown>} change */
  async #save(change) {
    await change;
    this.#saved();
  }

  #saved() {
    notify("Saved. It applies from the next model call.");
    void this.watch.refresh();
  }

  /**
   * @param {protocol.ProviderInfo} current
   * @param {protocol.SessionInfo} info
   */
  #providerCard({ provider, is_override }, { settings }) {
    const saved = () => {
      // This also removes a typed key from the page.
      this.#provider.discard();
      this.#saved();
      this.#loadSuggestions();
    };
    const reset = () => confirmReset("provider", () => this.session.providerUpdate({ reset: true }).then(saved));
    const others = is_override && button("Use the default", reset, { writes: true });
    const isAgents = Object.values(settings.provider).some(({ source }) => source === "agent");
    const origin = is_override ? OWN : isAgents ? "the agent's" : "kernel default";
    return card("Provider", badge(origin), providerForm(this.session, provider, settings.provider, { saved, others }));
  }

  /** @param {protocol.SessionInfo} info */
  #promptCard({ settings, agent }) {
    const { value, source } = settings.system_prompt;
    const text = field("System prompt", "system_prompt", { rows: 5, value, placeholder: "No prompt" });
    const setDefault = async () => {
      await this.watch.client.systemPromptSet({ system_prompt: text.querySelector("textarea")?.value ?? "" });
      // The session's own prompt would hide the new default.
      if (source === "session") await this.session.update({ reset: ["system_prompt"] });
      this.#prompt.discard();
    };
    const effects = [
      "Every session of this tenant that has no prompt of its own gets this one.",
      source === "session" && "This session's own prompt is dropped.",
      agent && `If the agent ${agent} has a prompt, this session uses that one.`,
    ];
    const forAll = () =>
      openDialog("Set the default prompt", {
        text: effects.filter(Boolean).join(" "),
        fields: [],
        submit: "Set default",
        act: () => this.#save(setDefault()),
      });
    const inherited = agent ? "Use the agent's prompt, or else the default" : "Use the default prompt";
    const choices = { inherit: inherited, none: "Send no system prompt" };
    const clear = () =>
      openDialog("The prompt is empty", {
        fields: field("What should this session do?", "choice", { choices }),
        submit: "Save",
        act: async ({ choice }) => {
          if (choice === "none") await this.session.systemPromptSet({ system_prompt: "" });
          else await this.session.update({ reset: ["system_prompt"] });
          this.#prompt.discard();
          this.#saved();
        },
      });
    const body = form({
      fields: text,
      submit: "Save prompt",
      others: button("Make it the default", forAll, { writes: true }),
      act: ({ system_prompt }) =>
        system_prompt.trim() ? this.#save(this.session.systemPromptSet({ system_prompt })) : clear(),
    });
    return card(
      "Prompt",
      badge(source === "session" ? OWN : source === "agent" ? "the agent's" : "tenant default"),
      body,
    );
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

customElements.define("ak-settings", Settings);
