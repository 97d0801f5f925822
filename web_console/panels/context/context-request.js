// The body of the next model call.

/** @import { protocol } from "../../../sdk/js/index.js" */
import { stringifyJson } from "../../../sdk/js/index.js";
import { h } from "../../lib/dom.js";
import { copyButton, json } from "../../lib/widgets.js";

const PLACEHOLDER = "Continue.";

/**
 * @param {Record<string, any>} request
 * @param {protocol.Message[]} messages The messages in view.
 */
export function nextRequest(request, messages) {
  const copy = copyButton(() => stringifyJson(request), "Copy request");
  const note = h("small.grow", null, "The exact body that the provider would get now.");
  // Providers need a user turn at the end, so the kernel adds one. An `end` seed may follow it.
  const ending = stringifyJson((request.messages ?? request.input ?? []).slice(-2));
  const hasPlaceholder = messages.at(-1)?.role !== "user" && ending.includes(`"${PLACEHOLDER}`);
  const warning = `The last user turn, "${PLACEHOLDER}", is a placeholder. The next message or tool result takes its place.`;
  return h(
    "div.request",
    null,
    h("div.row", null, note, copy),
    hasPlaceholder && h("p.callout", null, warning),
    json(request),
  );
}
