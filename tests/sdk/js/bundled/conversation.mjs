// What each bundle does with the SDK. It uses only what every platform has.
import { connect } from "agentkernel-client";

export async function converse(url, token) {
  const refusal = await connect(url, { token: "wrong" }).catch((error) => error.code);
  const clients = await Promise.all([connect(url, { token }), connect(url, { token })]);
  const session = clients[0].session();
  await session.tool({ name: "next", handler: ({ id }) => ({ id: id + 1n }) });
  const run = session.stream("Go");
  let text = "";
  for await (const event of run) text += event.text;
  const { status } = await run.result();
  await Promise.all(clients.map((client) => client.close()));
  return { refusal, status, text };
}
