// The pages that show the whole tenant, in the order of the sidebar. The key is the page's name in the URL.

/** @import { IconName } from "../../lib/icons.js" */
/** @import { Panel } from "../../lib/panel.js" */
import { Definitions } from "../../pages/definitions.js";
import { Schedules } from "../../pages/schedules.js";
import { Usage } from "../../pages/usage.js";
import { Inbox } from "../inbox.js";

/** @type {Record<string, { label: string, icon: IconName, Kind: new () => Panel }>} */
export const PAGES = {
  inbox: { label: "Inbox", icon: "inbox", Kind: Inbox },
  agents: { label: "Agent definitions", icon: "agent", Kind: Definitions },
  usage: { label: "Usage", icon: "chart", Kind: Usage },
  schedules: { label: "Schedules", icon: "clock", Kind: Schedules },
};
