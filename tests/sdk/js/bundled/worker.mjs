import { converse } from "./conversation.mjs";

export default {
  async test(_, env) {
    console.log(JSON.stringify(await converse(env.URL, env.TOKEN)));
  },
};
