// The controls with which the user approves a call, picks a choice, or gives a tool's result.

/** @import { Part } from "./reply.js" */
import { h } from "../lib/dom.js";
import { inputOf, valueView } from "./messages.js";
import { questionOf } from "./page-tools.js";
import { toolNameOf } from "./reply.js";

// A request appears where the last one was, so the second half of a double tap would land on it.
const ARMING_MS = 500;

/**
 * @param {Part} call
 * @param {(answer: Partial<Part>, control: HTMLElement) => void} submit
 */
export function requestView(call, submit) {
  const view = h("fieldset.request", { "aria-label": summaryOf(call), disabled: true });
  setTimeout(() => (view.disabled = false), ARMING_MS);
  /** @type {(label: string, answer: () => Partial<Part> | false, className?: string) => HTMLElement} */
  const button = (label, answer, className) => {
    const onclick = (/** @type {MouseEvent} */ event) => {
      // A user may have set the interval of a double-click to more than ARMING_MS.
      const given = event.detail < 2 && answer();
      if (given) submit(given, view);
    };
    return h("button", { type: "button", class: className, onclick }, label);
  };
  const [input, question] = [inputOf(call), questionOf(call)];
  /** @type {(...children: HTMLElement[]) => HTMLElement} */
  const card = (...children) =>
    h("div.card", null, h("strong", null, summaryOf(call)), input && valueView(input), children);

  if (call.approval && call.state === "approval-requested") {
    const { id } = call.approval;
    const decision = (/** @type {boolean} */ approved) => ({ state: "approval-responded", approval: { id, approved } });
    const buttons = [button("Deny", () => decision(false)), button("Approve", () => decision(true), "primary")];
    view.append(card(h("div.row.end", null, buttons)));
  } else if (question) {
    const buttons = question.choices.map((choice) => button(choice, () => result(choice)));
    view.append(h("div.choices", null, buttons));
  } else {
    const text = h("textarea", { "aria-label": "Answer", placeholder: "Your answer", rows: 2, required: true });
    const decline = button("Decline", () => ({ state: "output-error", errorText: "The user declined to answer." }));
    const send = button("Send answer", () => text.reportValidity() && result(text.value), "primary");
    view.append(card(text, h("div.row.end", null, decline, send)));
  }
  return view;
}

/** @param {Part} call */
export function summaryOf(call) {
  if (call.state === "approval-requested") return `Allow ${toolNameOf(call)}?`;
  return questionOf(call)?.text ?? `${toolNameOf(call)} needs your answer`;
}

/** @param {string} output */
function result(output) {
  return { state: "output-available", output };
}
