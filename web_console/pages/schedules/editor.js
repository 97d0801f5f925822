// The dialog that creates or edits a schedule.

/** @import { Client, protocol } from "../../../sdk/js/index.js" */
/** @import { Values } from "../../lib/forms.js" */
import { h } from "../../lib/dom.js";
import { field, openDialog, showField } from "../../lib/forms.js";
import { isConflict, listAgents } from "../definitions/versions.js";
import { trackEdits } from "../edits.js";
import { objectField, parseObject } from "../json-field.js";
import { allPages } from "../page.js";

/** @param {Client} client */
export async function listSchedules(client) {
  return (await allPages((cursor) => client.scheduleList({ cursor }))).flatMap((page) => page.schedules);
}

/**
 * @param {Client} client
 * @param {protocol.Schedule | undefined} schedule If absent, the schedule is new.
 * @param {() => void} done
 */
export async function openScheduleEditor(client, schedule, done) {
  const agents = (await listAgents(client)).map(({ name }) => name);
  const fields = scheduleFields(schedule, agents);
  const currentEdits = trackEdits(fields);
  openDialog(schedule ? `Edit ${schedule.name}` : "New schedule", {
    fields,
    submit: schedule ? "Save schedule" : "Create schedule",
    async act(values) {
      const name = schedule?.name ?? values.name.trim();
      const edited = withEdits(schedule, values, currentEdits());
      try {
        await client.schedulePut({ ...edited, name, expected_version: schedule?.version ?? "" });
      } catch (cause) {
        if (!isConflict(cause)) throw cause;
        throw new Error(await conflictMessage(client, schedule), { cause });
      }
    },
    done,
  });
}

/**
 * @param {protocol.Schedule | undefined} schedule
 * @param {string[]} agents
 */
function scheduleFields(schedule, agents) {
  const names = [...new Set([schedule?.agent ?? [], agents].flat())];
  const hasAgent = schedule ? Boolean(schedule.agent) : agents.length > 0;
  const target = alternatives("Send to", "target", hasAgent ? "agent" : "session_id", {
    agent: [
      "A new session each time",
      field("Agent", "agent", {
        value: schedule?.agent ?? names[0],
        choices: Object.fromEntries(names.map((name) => [name, name])),
        required: true,
      }),
    ],
    session_id: ["One session", field("Session id", "session_id", { value: schedule?.session_id, required: true })],
  });
  const cron = { placeholder: "30 8 * * MON-FRI", hint: "Minute, hour, day, month, weekday." };
  const at = { placeholder: "2030-03-01 09:30", hint: "A time in the past fires at once." };
  const timing = alternatives("Repeat", "timing", schedule?.at ? "at" : "cron", {
    cron: ["Regularly", field("Cron expression", "cron", { ...cron, value: schedule?.cron, required: true })],
    at: ["Only once", field("Time", "at", { ...at, value: schedule?.at, required: true })],
  });
  const zone = schedule ? schedule.timezone : Intl.DateTimeFormat().resolvedOptions().timeZone;
  return h(
    "div.form",
    null,
    !schedule && field("Name", "name", { required: true, maxlength: 256 }),
    field("Message", "message", { value: schedule?.message, rows: 3, required: true }),
    target,
    timing,
    h(
      "div.columns",
      null,
      field("Time zone", "timezone", { value: zone, hint: "Such as Europe/Paris." }),
      field("Account", "account", { value: schedule?.account, hint: "Optional. Who pays for the runs." }),
    ),
    objectField("Metadata", "metadata", schedule?.metadata ?? {}, "Optional. Each run gets this JSON object."),
  );
}

/**
 * A menu that chooses which one of several fields is shown.
 * @param {string} label
 * @param {string} name
 * @param {string} value
 * @param {Record<string, [string, HTMLElement]>} options
 */
function alternatives(label, name, value, options) {
  const entries = Object.entries(options);
  /** @param {string} chosen */
  const choose = (chosen) => entries.forEach(([key, [, element]]) => showField(element, key === chosen));
  const choices = Object.fromEntries(entries.map(([key, [text]]) => [key, text]));
  const onchange = (/** @type {{ target: HTMLSelectElement }} */ { target }) => choose(target.value);
  choose(value);
  const elements = entries.map(([, [, element]]) => element);
  return h("div.columns", null, field(label, name, { value, choices, onchange }), elements);
}

/**
 * A timing that is rewritten in any way counts as new, and would fire a past time again.
 * @param {protocol.Schedule | undefined} schedule
 * @param {Values} values
 * @param {Values} edits
 */
function withEdits(schedule, values, edits) {
  /** @param {"agent" | "session_id" | "at" | "cron" | "timezone" | "account"} name */
  const text = (name) => {
    if (!(name in values)) return undefined;
    const original = name in edits ? undefined : schedule?.[name];
    return original ?? ((name === "agent" ? values[name] : values[name].trim()) || undefined);
  };
  return {
    message: edits.message ?? schedule?.message,
    agent: text("agent"),
    session_id: text("session_id"),
    at: text("at"),
    cron: text("cron"),
    timezone: text("timezone"),
    account: text("account"),
    metadata: parseObject("Metadata", values.metadata),
  };
}

/**
 * @param {Client} client
 * @param {protocol.Schedule | undefined} opened
 */
async function conflictMessage(client, opened) {
  if (!opened) return "A schedule with this name already exists. Choose another name.";
  return (await listSchedules(client)).some(({ name }) => name === opened.name)
    ? "Not saved: someone changed this schedule while you were editing. Cancel, and edit it again."
    : "Not saved: this schedule was deleted while you were editing.";
}
