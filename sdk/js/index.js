export { connect } from "./src/client.js";
export { KernelError } from "./src/errors.js";
export { ToolResult } from "./src/tools.js";
