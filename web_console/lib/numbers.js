const STRING_OR_NUMBER = /"(?:[^"\\]|\\.)*"|(-?\d[\d.eE+-]*)/g;

/**
 * The SDK keeps long integers exact, but reads a decimal as a double.
 * @param {string} text Valid JSON.
 */
export function refuseRoundedNumbers(text) {
  for (const [, number] of text.matchAll(STRING_OR_NUMBER)) {
    if (number && /[.eE]/.test(number) && digitsOf(number) !== digitsOf(String(Number(number)))) {
      throw new Error(`${number} would be rounded to ${Number(number)}. Use fewer digits, or a string.`);
    }
  }
}

/** @param {string} number */
function digitsOf(number) {
  return number.replace(/e.*|[-.]/gi, "").replace(/^0+|0+$/g, "");
}
