// Light or dark. Only a choice that differs from the system's is kept.

import { inBrowser } from "./saved.js";

export function applyTheme() {
  document.documentElement.style.colorScheme = inBrowser.get("theme");
}

export function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (document.documentElement.style.colorScheme || system) === "dark" ? "light" : "dark";
  document.documentElement.style.colorScheme = next;
  inBrowser.set("theme", next === system ? "" : next);
}
