// The pages that show the whole tenant, in the order of the sidebar. The key is the page's name in the URL.

/** @import { IconName } from "../lib/icons.js" */
/** @import { Panel } from "../lib/panel.js" */
import { Inbox } from "./inbox.js";

/** @type {Record<string, { label: string, icon: IconName, Kind: new () => Panel }>} */
export const PAGES = {
  inbox: { label: "Inbox", icon: "inbox", Kind: Inbox },
};
