// Undo and redo for a session's rules and seeds. The kernel reverts by making a new version with the old content.

/** @import { Watch } from "./watch.js" */
import { breaksVersions } from "./revert-check.js";
import { tabStorage } from "../storage.js";

/**
 * No event says which version a revert went back to, so the browser tab remembers it.
 * @typedef {object} Memory
 * @property {Record<number, number>} originals For each version that a revert made, the version whose content it has.
 * @property {number[]} undone The versions that were undone, most recent last.
 * @property {number} [lastRevert]
 * @property {number} [lastSwitch] The last version that the version arrows made.
 */

const FIRST_VERSION = 0;
const USE_ARROWS =
  "Undo and Redo stop at an Edit, a Regenerate or a switch of versions. Use the version arrows in Chat instead.";

export class ContextUndo {
  #watch;
  /** @type {Memory | undefined} */
  #loaded;

  /** @param {Watch} watch */
  constructor(watch) {
    this.#watch = watch;
  }

  /** @param {number} version The version that is on the screen. */
  canUndo(version) {
    return this.#original(version) > FIRST_VERSION;
  }

  /** @param {number} version */
  canRedo(version) {
    return version === this.#memory.lastRevert && this.#memory.undone.length > 0;
  }

  /** @param {number} version */
  async undo(version) {
    if (this.#original(version) === this.#memory.lastSwitch) throw new Error(USE_ARROWS);
    const undone = this.canRedo(version) ? this.#memory.undone : [];
    await this.#revert(this.#original(version) - 1, version, [...undone, version]);
  }

  /** @param {number} version */
  async redo(version) {
    const { undone } = this.#memory;
    await this.#revert(undone[undone.length - 1], version, undone.slice(0, -1));
  }

  /** @param {number} version Undo stops here. Only the version arrows reverse a switch of versions. */
  stopAt(version) {
    this.#remember({ lastSwitch: version });
  }

  /** A deleted session's id can be used again, so the key also has the time of creation. */
  get #key() {
    const stored = this.#watch.info?.session;
    return stored ? `undo:${stored.session_id}:${stored.created_at}` : "";
  }

  /** @returns {Memory} */
  get #memory() {
    this.#loaded ??= JSON.parse(tabStorage.get(this.#key) || "null");
    return this.#loaded ?? { originals: {}, undone: [] };
  }

  /** @param {Partial<Memory>} change */
  #remember(change) {
    this.#loaded = { ...this.#memory, ...change };
    tabStorage.set(this.#key, JSON.stringify(this.#loaded));
  }

  /** @param {number} version */
  #original(version) {
    return this.#memory.originals[version] ?? version;
  }

  /**
   * @param {number} version
   * @param {number} expected_version
   * @param {number[]} undone
   */
  async #revert(version, expected_version, undone) {
    if (await breaksVersions(this.#watch, version)) throw new Error(USE_ARROWS);
    const made = (await this.#watch.session.contextRevert({ version, expected_version })).active_context.version;
    const originals = { ...this.#memory.originals, [made]: this.#original(version) };
    this.#remember({ originals, undone, lastRevert: made });
  }
}
