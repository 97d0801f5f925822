// The versions of a conversation. History is a flat list, in which Regenerate and Edit exclude the old messages and
// append new ones. So a message follows the last message that was not excluded when it was added, and messages that
// follow the same message are versions of each other. Only the `context.updated` events say what was excluded when.

/** @import { Session, protocol } from "../../../sdk/js/index.js" */
/** @import { LoggedEvent } from "./event-log.js" */

/** The parent of the first loaded message. */
const START = -1;

export class Versions {
  #messages;
  /** @type {Map<string, number>} Each message's index, by its id. All other numbers here are such indexes too. */
  #indexes;
  /** @type {{ ranges: string[][], length: number }[]} Between two edits: the exclusions, and how far history grew. */
  #periods = [];
  /** @type {number[]} */
  #parents = [];
  /** @type {Map<number, number[]>} */
  #children = new Map();
  /** @type {Set<number>} */
  #inOtherVersions = new Set();
  /** @type {Map<number, number[]>} By the first message of the shown version, the first message of each version. */
  #choices = new Map();
  /** @type {number | undefined} The newest version after the last message, as after a Regenerate that failed. */
  unanswered;

  /**
   * @param {protocol.Message[]} messages
   * @param {LoggedEvent[]} events
   */
  constructor(messages, events) {
    this.#messages = messages;
    this.#indexes = new Map(messages.map(({ message_id }, index) => [message_id, index]));
    if (!messages.some(({ excluded }) => excluded)) return;
    this.#findParents(events);
    this.#findChoices();
  }

  /** @param {number} index */
  choicesAt(index) {
    return this.#choices.get(index);
  }

  /** @param {number} index */
  isInOtherVersion(index) {
    return this.#inOtherVersions.has(index) && Boolean(this.#messages[index].excluded);
  }

  /**
   * Shows a version to the model, as it was when it was last shown. Returns the context's new version number.
   * @param {Session} session
   * @param {number} first The version's first message.
   */
  async switchTo(session, first) {
    const idOf = (/** @type {number} */ index) => this.#messages[index].message_id;
    const { active_context } = await session.contextExclude({
      start_message_id: idOf(this.#parents[first] + 1),
      end_message_id: idOf(this.#messages.length - 1),
      except_ranges: this.#lastShownSpans(first).map((span) => span.map(idOf)),
    });
    return active_context.version;
  }

  /**
   * Whether these exclusions, in place of the present ones, would show a further version, or hide the only one.
   * @param {string[][]} ranges
   * @param {boolean} isRunning A run may be writing a new version of the excluded messages at the end.
   */
  isBrokenBy(ranges, isRunning) {
    const [isExcluded, last] = [this.#excludedBy(ranges), this.#messages.length - 1];
    if (isRunning && this.#messages[last].excluded && !isExcluded(last)) return true;
    const shown = [
      this.#leadingToView((index) => Boolean(this.#messages[index].excluded)),
      this.#leadingToView(isExcluded),
    ];
    return [...this.#children.values()].some((siblings) => {
      const [now, then] = shown.map((indexes) => siblings.filter((index) => indexes.has(index)).length);
      return siblings.length > 1 && (then > Math.max(now, 1) || (now === 1 && then === 0));
    });
  }

  /**
   * Returns the messages that are in view, or that a message in view follows.
   * @param {(index: number) => boolean} isExcluded
   */
  #leadingToView(isExcluded) {
    const found = new Set();
    for (let index = this.#parents.length - 1; index > START; index--) {
      if (found.has(index) || !isExcluded(index)) found.add(index).add(this.#parents[index]);
    }
    return found;
  }

  /** @param {LoggedEvent[]} events */
  #findParents(events) {
    const firstEdit = events.find((event) => event.type === "context.updated")?.payload;
    // An exclusion appends its range, so the ranges before that one applied until the first loaded edit.
    const ranges = firstEdit?.context.rules.exclude_ranges.slice(0, firstEdit.action === "exclude" ? -1 : undefined);
    let period = { ranges: ranges ?? [], length: 0 };
    this.#periods.push(period);
    /** @type {Map<string, typeof period>} By message id. A stopped answer has no event but its run's, so by run id. */
    const addedIn = new Map();
    for (const { type, payload, run_id } of events) {
      if (type === "message.added" || type === "model.step") addedIn.set(payload.message_id, period);
      if (type === "run.cancelled") addedIn.set(run_id, period);
      if (type !== "context.updated") continue;
      this.#periods.push((period = { ranges: payload.context.rules.exclude_ranges, length: 0 }));
    }
    period = this.#periods[0];
    for (const [index, { message_id, run_id, metadata }] of this.#messages.entries()) {
      const added = addedIn.get(metadata.interrupted ? run_id : message_id) ?? period;
      const isExcluded = added === period ? () => false : this.#excludedBy(added.ranges);
      let parent = index - 1;
      while (parent > START && isExcluded(parent)) parent--;
      this.#parents.push(parent);
      this.#children.set(parent, [...(this.#children.get(parent) ?? []), index]);
      period = added;
      period.length = index + 1;
    }
    this.#periods.reduce((length, each) => (each.length ||= length), 0);
  }

  #findChoices() {
    const last = this.#messages.findLastIndex(({ excluded }) => !excluded);
    // Another version would not fit a summary, and a trim would hide it, so there is no switching behind either.
    const cut = this.#messages.findLastIndex(({ hidden, excluded }) => hidden && !excluded);
    if (this.#periods.length > 1 && (cut === START || last > cut)) this.unanswered = this.#children.get(last)?.at(-1);
    for (let index = last; index > cut; index = this.#parents[index]) {
      const parent = this.#parents[index];
      const siblings = this.#children.get(parent) ?? [];
      if (siblings.length < 2 || (cut > START && parent <= cut)) continue;
      this.#choices.set(index, siblings);
      for (const sibling of siblings) if (sibling !== index) this.#inOtherVersions.add(sibling);
    }
    this.#parents.forEach((parent, index) => this.#inOtherVersions.has(parent) && this.#inOtherVersions.add(index));
  }

  /**
   * Returns the first and last index of each stretch that was in view, from `first` on, when `first` last was.
   * @param {number} first
   */
  #lastShownSpans(first) {
    const period = this.#periods.findLast(({ ranges, length }) => first < length && !this.#excludedBy(ranges)(first));
    const isExcluded = this.#excludedBy(period?.ranges ?? []);
    const spans = [[first, first]];
    for (let index = first + 1; index < (period?.length ?? 0); index++) {
      if (isExcluded(index)) continue;
      if (isExcluded(index - 1)) spans.push([index, index]);
      else spans[spans.length - 1][1] = index;
    }
    return spans;
  }

  /** @param {string[][]} ranges */
  #excludedBy(ranges) {
    const spans = ranges.map((ids) => ids.map((id) => this.#indexes.get(id) ?? START));
    return (/** @type {number} */ index) => {
      // A call and its results are excluded together, whichever of them a range names.
      const call = this.#messages[index].kind === "tool_result" ? index - 1 : index;
      return spans.some(([start, end]) => start <= index && call <= end);
    };
  }
}
