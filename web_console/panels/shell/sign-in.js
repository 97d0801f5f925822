import { h } from "../../lib/dom.js";
import { field, form } from "../../lib/forms.js";
import { brand } from "../../lib/widgets.js";
import { isUnauthorized, signIn } from "../../state/connection.js";
import { kernelUrl } from "../../state/credentials.js";
import { store } from "../../state/store.js";

export function signInPage() {
  const hint = "Make one with: agentkernel token create. It is kept only in this tab.";
  const body = form({
    fields: field("Token", "token", { type: "password", required: true, hint }),
    submit: "Sign in",
    writes: false,
    act: ({ token }) =>
      signIn(token.trim()).catch((cause) => {
        if (!isUnauthorized(cause)) throw cause;
        throw new Error("The kernel refused this token. Check it, and that this page's origin is allowed.", { cause });
      }),
  });
  queueMicrotask(() => body.querySelector("input")?.focus());
  const why = h("p.muted", null, store.problem || `The kernel at ${kernelUrl} needs a token.`);
  return h("main.sign-in", null, h("div.card", null, brand(), h("h1", null, "Sign in"), why, body));
}
