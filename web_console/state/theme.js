// The light or dark theme. A choice is saved only if it differs from the system's theme.

import { browserStorage } from "./storage.js";

export function applyTheme() {
  document.documentElement.style.colorScheme = browserStorage.get("theme");
}

export function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (document.documentElement.style.colorScheme || system) === "dark" ? "light" : "dark";
  document.documentElement.style.colorScheme = next;
  browserStorage.set("theme", next === system ? "" : next);
}
