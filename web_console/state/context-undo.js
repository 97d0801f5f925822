// Undo and redo for a session's rules and seeds. The kernel reverts by making a new version with the old content.

/** @import { Session } from "../../sdk/js/index.js" */

const FIRST_VERSION = 0;

export class ContextUndo {
  /** @type {Map<number, number>} For each version that a revert made, the version whose content it has. */
  #originals = new Map();
  /** @type {number[]} The versions that were undone, most recent last. */
  #undone = [];
  #lastRevert = -1;
  #session;

  /** @param {Session} session */
  constructor(session) {
    this.#session = session;
  }

  /** @param {number} version The version that is on the screen. */
  canUndo(version) {
    return this.#original(version) > FIRST_VERSION;
  }

  /** @param {number} version */
  canRedo(version) {
    return version === this.#lastRevert && this.#undone.length > 0;
  }

  /** @param {number} version */
  async undo(version) {
    const undone = this.canRedo(version) ? this.#undone : [];
    await this.#revert(this.#original(version) - 1, version);
    this.#undone = [...undone, version];
  }

  /** @param {number} version */
  async redo(version) {
    await this.#revert(this.#undone[this.#undone.length - 1], version);
    this.#undone.pop();
  }

  /** @param {number} version */
  #original(version) {
    return this.#originals.get(version) ?? version;
  }

  /**
   * @param {number} version
   * @param {number} expected_version
   */
  async #revert(version, expected_version) {
    const { active_context } = await this.#session.contextRevert({ version, expected_version });
    this.#lastRevert = active_context.version;
    this.#originals.set(active_context.version, this.#original(version));
  }
}
