export { connect } from "./src/client.js";
export { KernelError } from "./src/errors.js";
export { Blocked } from "./src/hooks.js";
export { parseJson, stringifyJson } from "./src/json.js";
export { ToolResult } from "./src/tools/tools.js";
export { addUsage } from "./src/runs/usage.js";
