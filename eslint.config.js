import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/.*/", "dist/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "prefer-const": "error", "no-var": "error", "no-eval": "error" } },
  { files: ["sdk/js/**"], languageOptions: { globals: globals["shared-node-browser"] } },
  { files: ["**/*.mjs"], languageOptions: { globals: globals.nodeBuiltin } },
  {
    files: ["examples/**/*.jsx"],
    languageOptions: { globals: globals.browser, parserOptions: { ecmaFeatures: { jsx: true } } },
  },
  {
    files: ["web_console/**"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe"].map((property) => ({
          property,
          message: "Text from a model, a tool or a user stays text: build nodes with h().",
        })),
      ],
    },
  },
];
