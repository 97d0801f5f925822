// Masks keys and tokens in the text of a frame, which need not be valid JSON.

const NAME = String.raw`[\w-]{0,40}(?:api[_-]?key|authorization|token|secret|password)`;
const PATTERNS = [
  String.raw`("${NAME}"\s*:\s*")(?:[^"\\]|\\.)+`,
  // The same inside a string, such as a tool's result.
  String.raw`(\\"${NAME}\\"\s*:\s*\\")(?:[^"\\]|\\[^"])+`,
  String.raw`([?&](?:${NAME}|key|sig)=)[^"\\&\s]+`,
].map((pattern) => new RegExp(pattern, "gi"));

/** @param {string} text */
export function maskSecrets(text) {
  return PATTERNS.reduce((masked, pattern) => masked.replace(pattern, "$1********"), text);
}
