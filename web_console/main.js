import { Notices } from "./panels/notices.js";
import { Shell } from "./panels/shell.js";
import { applyTheme } from "./panels/sidebar.js";
import { openConnection } from "./state/connection.js";
import { followLocation } from "./state/route.js";

applyTheme();
followLocation();
document.body.append(new Shell(), new Notices());
void openConnection();
