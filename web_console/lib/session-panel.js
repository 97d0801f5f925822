/** @import { Watch } from "../state/session/watch.js" */
import { Panel } from "./panel.js";

/** A panel for one session. Opening another session creates new panels. */
export class SessionPanel extends Panel {
  /** @param {Watch} watch */
  constructor(watch) {
    super();
    this.watch = watch;
    this.session = watch.session;
  }
}
