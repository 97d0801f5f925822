// The dialogs that edit what the model sees.

/** @import { Session, protocol } from "../../../sdk/js/index.js" */
/** @import { Watch } from "../../state/session/watch.js" */
import { openDialog, field, showField } from "../../lib/forms.js";

const SEED_KINDS = ["system_memory", "user_preference", "world_state", "agent_state", "pin"];

/**
 * @param {Session} session
 * @param {protocol.Trim} trim
 */
export function openTrimDialog(session, trim) {
  const choices = {
    keep_recent_messages: "Keep the newest messages",
    checkpoint: "Cut at a checkpoint, which keeps the cache",
    none: "No trim",
  };
  const whole = { type: "number", min: 1, required: true };
  const mode = field("Mode", "mode", { choices, value: trim.mode === "checkpoint" ? trim.mode : undefined });
  const recent = field("Messages to keep", "keep_messages", { ...whole, value: trim.keep_messages ?? 20 });
  const checkpoint = [
    field("Cut above this many messages", "trigger_max_context_messages", {
      ...whole,
      value: trim.trigger_max_context_messages ?? 40,
    }),
    field("User turns to keep", "retain_recent_turns", { ...whole, value: trim.retain_recent_turns ?? 4 }),
  ];
  const showFields = () => {
    const chosen = mode.querySelector("select")?.value;
    showField(recent, chosen === "keep_recent_messages");
    for (const each of checkpoint) showField(each, chosen === "checkpoint");
  };
  mode.onchange = showFields;
  showFields();
  openDialog("Trim the view", {
    text: "Hides the start of history from the model, in place of any earlier trim. Nothing is deleted.",
    fields: [mode, recent, ...checkpoint],
    submit: "Set trim",
    act: ({ mode, ...counts }) =>
      session.contextTrimSet({
        mode: /** @type {protocol.Trim["mode"]} */ (mode),
        ...Object.fromEntries(Object.entries(counts).map(([name, text]) => [name, Number(text)])),
      }),
  });
}

/** @param {Session} session */
export function openSeedDialog(session) {
  const positions = { start: "After the system prompt", end: "After the messages, which keeps the cache" };
  openDialog("Add a seed", {
    text: "Text that the model sees in every call.",
    fields: [
      field("Content", "content", { rows: 5, required: true }),
      field("Kind", "kind", { choices: Object.fromEntries(SEED_KINDS.map((kind) => [kind, kind])) }),
      field("Position", "position", { choices: positions }),
    ],
    submit: "Add",
    act: ({ content, kind, position }) => {
      return session.contextSeedAdd({ content, kind, position: position === "end" ? "end" : "start" });
    },
  });
}

/**
 * @param {Session} session
 * @param {string} [through_message_id] If omitted, the model summarises the older messages.
 */
export function openCompactDialog(session, through_message_id) {
  if (through_message_id) {
    return openDialog("Compact through this message", {
      text: "The model sees your summary in place of history up to here, and of any earlier summary.",
      fields: field("Summary", "summary", { rows: 6, required: true }),
      submit: "Compact",
      act: ({ summary }) => session.contextCompact({ summary, through_message_id }),
    });
  }
  openDialog("Compact the view", {
    text: "The session's model summarises the older part, which is then hidden. To write the summary yourself, open a message in the history.",
    fields: [],
    submit: "Summarise",
    async act(_, signal) {
      if (!(await session.compact({ signal }))) throw new Error("There is no older part to summarise yet.");
    },
  });
}

/**
 * @param {Watch} watch
 * @param {protocol.ContextSettings} settings
 */
export function openThresholdsDialog(watch, { thresholds, pause_at }) {
  const events = { value: thresholds.join(", "), pattern: "[0-9, ]*", hint: "Percentages of the window, with commas." };
  const pause = { value: pause_at, type: "number", min: 0, max: 100, hint: "A percent, or 0 for never." };
  openDialog("Thresholds", {
    fields: [field("Send an event at", "thresholds", events), field("Pause a run at", "pause_at", pause)],
    submit: "Save",
    act: async (given) => {
      const percents = given.thresholds.match(/\d+/g)?.map(Number) ?? [];
      await watch.session.contextConfigure({ thresholds: percents, pause_at: Number(given.pause_at) });
      void watch.refresh();
    },
  });
}

/** @param {Session} session */
export function openResetDialog(session) {
  const text = "Drops the trim, the exclusions and the summary, so that the model sees all of history again.";
  openDialog("Reset the view", { text, fields: [], submit: "Reset view", act: () => session.contextReset() });
}
