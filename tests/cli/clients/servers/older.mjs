// A server from before the 2026 revision, which announces a new tool unasked.
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";

const server = new McpServer({ name: "older", version: "1" });
server.registerTool("grow", {}, () => {
  server.registerTool("grown", {}, () => ({
    content: [{ type: "image", mimeType: "image/svg+xml", data: btoa("<svg/>") }],
    structuredContent: { size: 2 },
  }));
  return { content: [{ type: "text", text: "Grown." }] };
});
await server.connect(new StdioServerTransport());
