// The kernel's errors tell a programmer which command to send. These functions say what to do in the console instead.

import { KernelError } from "../../sdk/js/index.js";

/** @type {[RegExp, string][]} */
const REWORDINGS = [
  [/^payload\.(\S+) of \S+ is wrong/, "$1 is not valid"],
  [/^\S+ needs payload\.(\S+); add it/, "$1 is required"],
  [
    /^The context is at version .*/,
    "The context was edited meanwhile, so nothing was changed. Check it and try again.",
  ],
  [/^The context has no version .*/, "The kernel keeps no earlier version of this context."],
  [/does not fit in a frame; leave out request, or trim/, "is too large to show"],
  [/; give one, or hide history with context\.trim\.set/, "; write one, or use Trim"],
  [/; choose one from context\.preview/, "; choose a message that is in view"],
  [/; send provider\.update with reset/, '; choose "Use the default"'],
  [/; provider\.models lists those that are/, "; choose a profile from the list"],
  [/; tool\.list returns the names/, ""],
  [/^(?:provider|limits)\.(?=\S+ is not valid)/, ""],
  [/raise it with budget\.set/, "raise the cap in Usage"],
  [/, and session\.retry continues from here/, ", and then use Retry"],
  [/; define it with agent\.put, or choose from agent\.list/, "; see Agent definitions"],
  [/; provider\.models lists them/, "; a session's Settings lists the profiles"],
  [/; (?:session\.messages|session\.list|context\.preview) (?:lists|returns) [^.]*/, ""],
  [/^.*set if_busy to .*/, "The session is still running. Wait for the run to end, or stop it, and then try again."],
  [/use session\.send, or give from_message_id to regenerate the answer/, "send a message, or use Regenerate"],
  [/use session\.send\b/, "send a message"],
  [/then (?:send )?session\.retry\b(?! continues)/, "then use Retry"],
  [/\bsession\.retry\b/, "Retry"],
  [/(?:with|by) provider\.update\b/, "in Settings"],
  [/send provider\.update\b/, "choose a model in Settings"],
];

/** @param {string} message An error message of the kernel. */
export function reworded(message) {
  return REWORDINGS.reduce((text, [pattern, plain]) => text.replace(pattern, plain), message);
}

/**
 * @param {unknown} error
 * @param {Record<string, string>} [labels] The label of each form field, by the name of the command's field.
 */
export function inPlainWords(error, labels = {}) {
  if (!(error instanceof KernelError)) return error instanceof Error ? error.message : String(error);
  const text = reworded(error.message);
  // Only the first word and snake_case words are surely names of fields.
  return text.replace(/^[a-z_]+(?:\.\d+)?|(?<=\s)[a-z]+(?:_[a-z]+)+/g, (word) => {
    const [name] = word.split(".");
    return Object.hasOwn(labels, name) ? `"${labels[name]}"` : word;
  });
}
