// Accepts plain JSON Schema, and libraries such as Zod through Standard Schema, without depending on any of them.

/** @import * as api from "../../index.js" */
/** @import { Issue } from "./schema-numbers.js" */
import { pathOf, roundingProblem, withExpectedNumbers } from "./schema-numbers.js";

/** Zod refuses to convert `z.bigint()` unless it is told how. A default that holds one is left out, and applies. */
const ZOD_OPTIONS = {
  unrepresentable: (/** @type {any} */ { zodSchema }) => {
    const { type } = zodSchema._zod.def;
    if (["default", "prefault", "catch"].includes(type)) return "any";
    return type === "bigint" ? { type: "integer" } : "throw";
  },
};

/**
 * @param {api.Schema} schema
 * @returns {any}
 */
function standardOf(schema) {
  // Zod also puts a hidden `~standard` on the JSON Schemas that it generates.
  return Object.getPrototypeOf(schema) === Object.prototype && "$schema" in schema ? undefined : schema["~standard"];
}

/**
 * @param {api.Schema} schema
 * @returns {Record<string, any>}
 */
export function jsonSchemaOf(schema) {
  const standard = standardOf(schema);
  if (!standard) {
    if (Object.values(schema).some((value) => value && standardOf(/** @type {api.Schema} */ (value)))) {
      throw new TypeError("This schema is a plain object of Zod schemas; wrap it in z.object().");
    }
    return schema;
  }
  if (!standard.jsonSchema) {
    throw new TypeError(`This ${standard.vendor} schema provides no JSON Schema; use Zod 4.2 or later, or convert it.`);
  }
  const libraryOptions = standard.vendor === "zod" ? ZOD_OPTIONS : undefined;
  const converted = { ...standard.jsonSchema.input({ target: "draft-2020-12", libraryOptions }) };
  delete converted.$schema;
  return converted;
}

/**
 * Applies what JSON Schema cannot express: defaults, refinements and transforms.
 * @param {api.Schema | undefined} schema
 * @param {unknown} given
 * @returns {Promise<{ value?: any, problems?: string }>}
 */
export async function parse(schema, given) {
  const standard = schema && standardOf(schema);
  if (!standard) return { value: given };
  /** @type {{ value?: unknown, issues?: Issue[] }} */
  let { value, issues } = await standard.validate(given);
  const converted = issues && withExpectedNumbers(given, issues);
  if (converted) ({ value, issues } = await standard.validate(converted.value));
  if (!issues) return { value, problems: roundingProblem(given, value) };
  return { problems: issues.map((issue) => `${pathOf(issue).join(".") || "value"}: ${issue.message}`).join("; ") };
}
