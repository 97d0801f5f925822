// Builds a reply from the chunks of the AI SDK's stream, in the format of the loaded history.

/**
 * @typedef {object} Part
 * @property {string} type `text`, `reasoning`, `file`, `source-url`, `step-start` or `tool-NAME`.
 * @property {string} [id]
 * @property {string} [text]
 * @property {string} [url]
 * @property {string} [title]
 * @property {string} [mediaType]
 * @property {string} [filename]
 * @property {string} [toolCallId]
 * @property {string} [state]
 * @property {any} [input] Empty if the token may not see it. A large integer is a string of its digits.
 * @property {unknown} [output] Null if the token may not see it.
 * @property {string} [errorText]
 * @property {boolean} [providerExecuted] False if the page must answer the call.
 * @property {{ id: string, approved?: boolean }} [approval]
 *
 * @typedef {{ id: string, role: "user" | "assistant", parts: Part[] }} Message
 * @typedef {{ type: string, [field: string]: any }} Chunk
 */

/**
 * @param {Message} reply
 * @param {Chunk} chunk
 */
export function applyChunk({ parts }, chunk) {
  const { type, id } = chunk;
  switch (type) {
    case "start-step":
      return void parts.push({ type: "step-start" });
    case "reset-step":
      return void parts.splice(parts.findLastIndex((part) => part.type === "step-start") + 1);
    case "text-start":
    case "reasoning-start":
      return void parts.push({ type: type.replace("-start", ""), id, text: "" });
    case "text-delta":
    case "reasoning-delta": {
      const part = parts.findLast((each) => each.id === id);
      if (part) part.text += chunk.delta;
      return;
    }
    case "source-url":
      return void parts.push({ type, url: chunk.url, title: chunk.title });
    case "tool-input-start":
      return updateCall(parts, chunk, { state: "input-streaming" });
    case "tool-input-available": {
      const { input, providerExecuted = false } = chunk;
      return updateCall(parts, chunk, { state: "input-available", input, providerExecuted });
    }
    case "tool-approval-request":
      return updateCall(parts, chunk, { state: "approval-requested", approval: { id: chunk.approvalId } });
    case "tool-output-available":
      return updateCall(parts, chunk, { state: "output-available", output: chunk.output, providerExecuted: true });
    case "tool-output-error":
      return updateCall(parts, chunk, { state: "output-error", errorText: chunk.errorText, providerExecuted: true });
    case "tool-output-denied":
      return updateCall(parts, chunk, { state: "output-denied" });
  }
}

/**
 * @param {Part[]} parts
 * @param {Chunk} chunk
 * @param {Partial<Part>} fields
 */
function updateCall(parts, { toolCallId, toolName }, fields) {
  const call = parts.findLast((part) => part.toolCallId === toolCallId);
  if (call) Object.assign(call, fields);
  else if (toolName) parts.push({ type: `tool-${toolName}`, toolCallId, ...fields });
}

/** @param {Part} call */
export function toolNameOf(call) {
  return call.type.slice("tool-".length);
}

/** @param {Part} part */
export function waitsForPage({ state, providerExecuted }) {
  return state === "approval-requested" || (state === "input-available" && providerExecuted === false);
}
