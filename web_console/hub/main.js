import { guardClicks } from "../lib/click-guard.js";
import { h, show } from "../lib/dom.js";
import { layoutWithDrawer } from "../panels/shell/drawer.js";
import { Notices } from "../panels/shell/notices.js";
import { applyTheme } from "../state/theme.js";
import { Conversation } from "./conversation.js";
import { Sidebar } from "./sidebar.js";
import { signInPage } from "./sign-in.js";
import { followHub, hub } from "./state.js";

const root = h("div");
/** @type {{ draw(): void }[]} */
let views = [];

function build() {
  views = [];
  if (hub.isSignedOut) return signInPage();
  if (!hub.snapshot) return h("p.banner", { role: "status" }, hub.problem || "Connecting…");
  const [sidebar, conversation] = [new Sidebar(), new Conversation()];
  views = [sidebar, conversation];
  return layoutWithDrawer(sidebar.element, conversation.element);
}

applyTheme();
guardClicks();
document.body.append(root, new Notices());
followHub(() => {
  show(root, [hub.isSignedOut, Boolean(hub.snapshot) || hub.problem], build);
  for (const view of views) view.draw();
});
