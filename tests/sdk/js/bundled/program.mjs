import { converse } from "./conversation.mjs";

converse(...process.argv.slice(2)).then((seen) => {
  if ("require" in globalThis) throw new Error("The SDK left a global `require` behind.");
  console.log(JSON.stringify(seen));
});
