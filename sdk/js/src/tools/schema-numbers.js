// JSON has one type of number, and a schema library has two. Converts between them, but never to another value.

/** @typedef {{ message: string, path?: any[], expected?: string, errors?: Issue[][] }} Issue */

/**
 * @param {Issue} issue
 * @returns {string[]}
 */
export function pathOf({ path = [] }) {
  return path.map((step) => String(step.key ?? step));
}

/**
 * Returns a copy with a `bigint` or a `number` wherever an issue asks for one, or `undefined` if nothing would change.
 * @param {unknown} given
 * @param {Issue[]} issues
 */
export function withExpectedNumbers(given, issues) {
  const copy = { value: structuredClone(given) };
  let changed = false;
  for (const { path, expected } of flatten(issues, ["value"])) {
    const key = path[path.length - 1];
    const parent = path.slice(0, -1).reduce((/** @type {any} */ each, step) => each?.[step], copy);
    const item = parent?.[key];
    if (expected === "bigint" && Number.isSafeInteger(item)) parent[key] = BigInt(item);
    else if (expected === "number" && typeof item === "bigint" && fitsNumber(item)) parent[key] = Number(item);
    else continue;
    changed = true;
  }
  return changed ? copy : undefined;
}

/**
 * Includes the issues of each member of a union.
 * @param {Issue[]} issues
 * @param {string[]} prefix
 * @returns {{ path: string[], expected?: string }[]}
 */
function flatten(issues, prefix) {
  return issues.flatMap((issue) => {
    const path = [...prefix, ...pathOf(issue)];
    return [{ path, expected: issue.expected }, ...flatten(issue.errors?.flat() ?? [], path)];
  });
}

/**
 * Says which integer a schema has rounded, as `z.coerce.number()` does to a value and `z.record(z.number(), …)` to a key.
 * @param {unknown} given
 * @param {unknown} parsed
 */
export function roundingProblem(given, parsed) {
  const before = valuesIn(given);
  const long = [...before].filter((item) => isLongInteger(item) && !fitsNumber(BigInt(item)));
  if (!long.length) return undefined;
  const after = valuesIn(parsed);
  const rounded = long.find((item) => {
    const isRoundedKey = typeof item === "string" && !after.has(item) && after.has(String(Number(item)));
    return isRoundedKey || (after.has(Number(item)) && !before.has(Number(item)));
  });
  return rounded === undefined ? undefined : `${rounded} has too many digits for a JavaScript number`;
}

/** @param {unknown} item */
function isLongInteger(item) {
  return typeof item === "bigint" || (typeof item === "string" && /^-?\d{16,300}$/.test(item));
}

/**
 * A number must also print the same: 2⁶⁰ is a double, but prints as 1152921504606847000.
 * @param {bigint} integer
 */
function fitsNumber(integer) {
  return String(Number(integer)) === String(integer) && BigInt(Number(integer)) === integer;
}

/**
 * Returns the value and all the keys and values that it holds, at any depth.
 * @param {unknown} root
 * @returns {Set<any>}
 */
function valuesIn(root) {
  const values = new Set([root]);
  for (const value of values) {
    if (typeof value !== "object" || !value) continue;
    const isCollection = value instanceof Map || value instanceof Set || Array.isArray(value);
    const items = isCollection ? value : Object.entries(value).flat();
    for (const item of items) values.add(item);
  }
  return values;
}
