import { guardClicks } from "./lib/click-guard.js";
import { Notices } from "./panels/shell/notices.js";
import { Shell } from "./panels/shell/shell.js";
import { openConnection } from "./state/connection.js";
import { followLocation } from "./state/route.js";
import { applyTheme } from "./state/theme.js";

applyTheme();
followLocation();
guardClicks();
document.body.append(new Shell(), new Notices());
void openConnection();
