/** @import { Watch } from "../state/watch.js" */
import { Panel } from "./panel.js";

/** A panel of one session. Opening another session makes new ones. */
export class SessionPanel extends Panel {
  /** @param {Watch} watch */
  constructor(watch) {
    super();
    this.watch = watch;
    this.session = watch.session;
  }
}
