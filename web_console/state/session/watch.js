// The open session. The console subscribes only as an observer, so it never receives a backend's tool calls.

/** @import { Client, Session, protocol } from "../../../sdk/js/index.js" */
import { throttled } from "../../lib/throttle.js";
import { answerDemoCalls } from "../console-tools.js";
import { ContextUndo } from "./context-undo.js";
import { EventLog, isDelta } from "./event-log.js";
import { frameLog } from "../frame-log.js";
import { History } from "./history.js";
import { reloadInbox } from "../inbox.js";
import { Live } from "./live.js";
import { notify, reportUnlessOffline, store } from "../store.js";

const STEP_BOUNDARIES = ["run.started", "model.step", "run.completed", "run.failed"];

export class Watch {
  /** @type {protocol.SessionState | undefined} */
  state;
  /** @type {protocol.SessionInfo | undefined} */
  info;
  model = "";
  live = new Live();
  undo = new ContextUndo(this);
  /** Set when the event stream has ended. The next poll starts a new watch. */
  isBroken = false;
  /** Counts redactions. Whatever was drawn at a lower count may show redacted text. */
  redactions = 0;
  #stopping = new AbortController();
  /** @type {Map<HTMLDialogElement, string | undefined>} */
  #dialogs = new Map();
  #rulesChanged = false;
  #hasRules = false;

  /**
   * @param {Client} client
   * @param {Session} session
   */
  constructor(client, session) {
    this.client = client;
    this.session = session;
    this.history = new History(session, this.#stopping.signal);
    this.log = new EventLog(session, this.#stopping.signal);
    this.#follow().catch((error) => {
      this.isBroken = true;
      reportUnlessOffline(error);
    });
  }

  get signal() {
    return this.#stopping.signal;
  }

  stop() {
    this.#stopping.abort();
    for (const dialog of this.#dialogs.keys()) dialog.close();
    // Nothing will report a later redaction of this session.
    frameLog.clear();
  }

  /**
   * Closes a dialog that shows the session's text once the text is redacted, or the session is no longer watched.
   * @param {HTMLDialogElement} dialog
   * @param {string} [messageId] Set if the dialog shows only this message.
   */
  closeOnErasure(dialog, messageId) {
    this.#dialogs.set(dialog, messageId);
    dialog.addEventListener("close", () => this.#dialogs.delete(dialog));
  }

  refresh = throttled(async () => {
    await this.#applyState(await this.session.state({ omit_media: true }, { signal: this.#stopping.signal }));
  }, reportUnlessOffline);

  async #follow() {
    const { signal } = this.#stopping;
    const state = await this.session.state({ omit_media: true }, { signal });
    await this.#loadEvents(state.current_seq);
    // The kernel may no longer have the events from the start of the text.
    this.live.draft.text = state.partial_text;
    await this.#applyState(state);

    for await (const event of this.session.events({ since_seq: state.current_seq, signal })) {
      this.log.add(event);
      this.live.apply(event);
      store.changed("live");
      if (isDelta(event)) continue;
      if (event.type === "session.deleted") {
        notify("The session was deleted.");
        this.isBroken = true;
        return store.changed("activity");
      }
      if (event.type === "message.redacted") await this.#dropCopies(event.payload.message_id, event.seq);
      if (event.type === "context.updated") this.#rulesChanged = this.#hasRules = true;
      // A sliding trim hides more with each message, and no event reports that.
      if (event.type === "model.step" && this.#hasRules) this.#rulesChanged = true;
      store.changed("activity");
      void this.refresh();
    }
  }

  /** @param {number} seq */
  async #loadEvents(seq) {
    const { log } = this;
    await log.load(seq);
    // A long step has more deltas than are loaded at first.
    await log.loadEarlierUntil(() => log.nonDeltas.some(({ type }) => STEP_BOUNDARIES.includes(type)));
    this.live = new Live();
    for (const event of log.events) this.live.apply(event);
    this.live.finishedDrafts = [];
  }

  /**
   * Dialogs, events, frames and approvals repeat a message's text, so they go with the redacted message.
   * @param {string} messageId
   * @param {number} seq
   */
  async #dropCopies(messageId, seq) {
    for (const [dialog, shownId = messageId] of this.#dialogs) if (shownId === messageId) dialog.close();
    await Promise.all([this.history.reload(messageId), this.#loadEvents(seq)]);
    void reloadInbox();
    frameLog.clear();
    this.redactions++;
    store.changed("session");
  }

  /** @param {protocol.SessionState} state */
  async #applyState(state) {
    const options = { signal: this.#stopping.signal };
    const recheck = this.#rulesChanged;
    this.#rulesChanged = false;
    const [info, { provider }] = await Promise.all([
      this.session.info({}, options),
      this.session.providerGet({}, options),
      recheck && this.history.recheckHidden(),
      this.history.catchUp(state.context.message_count),
    ]);
    [this.state, this.info, this.model] = [state, info, provider.model];
    this.#hasRules ||= this.history.messages.some((message) => message.hidden);
    this.live.finishedDrafts = this.live.finishedDrafts.filter(({ seq }) => seq > state.current_seq);
    store.changed("session");
    await answerDemoCalls(this.session, state.pending_tools);
  }
}
