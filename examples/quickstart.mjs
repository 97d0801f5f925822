// Start a kernel with `make run`, then: npm install ./sdk/js && node examples/quickstart.mjs
// AGENTKERNEL_URL says where the kernel is, if not on this machine's port 9991.
import { connect } from "agentkernel-client";

const kernel = await connect();
const session = kernel.session();
await session.tool({
  name: "get_time",
  description: "Get the current date and time.",
  handler: () => new Date().toISOString(),
});
for await (const event of session.stream("What time is it?")) process.stdout.write(event.text);
console.log();
await kernel.close();
