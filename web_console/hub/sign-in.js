import { h } from "../lib/dom.js";
import { field, form } from "../lib/forms.js";
import { brand } from "../lib/widgets.js";
import { Refusal } from "./api.js";
import { hub, signIn } from "./state.js";

const REFUSED = "The kernel refused this token. Check that you copied all of it.";

export function signInPage() {
  const hint = "Make one with: agentkernel token create. It is kept only in this tab.";
  const body = form({
    fields: field("Token", "token", { type: "password", required: true, hint }),
    submit: "Sign in",
    async act({ token }) {
      if (/[^ -~]/.test(token.trim())) throw new Error(REFUSED);
      await signIn(token.trim()).catch((cause) => {
        throw cause instanceof Refusal && cause.status === 401 ? new Error(REFUSED, { cause }) : cause;
      });
    },
  });
  queueMicrotask(() => body.querySelector("input")?.focus());
  const why = h("p.muted", null, hub.problem || "The hub needs a token of its kernel.");
  return h("main.sign-in", null, h("div.card", null, brand(), h("h1", null, "Sign in to the hub"), why, body));
}
