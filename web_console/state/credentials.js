// The kernel's URL, and the token that the console signs in with.

import { tabStorage } from "./storage.js";

const configuredUrl = document.querySelector('meta[name="kernel-url"]')?.getAttribute("content") ?? "";
/** Relative to the page, so that the console also works under a proxy's path. */
export const kernelUrl = new URL(configuredUrl, location.href).href.replace(/^http/, "ws");
export let token = tabStorage.get("token");

/** @param {string} value */
export function setToken(value) {
  token = value;
  tabStorage.set("token", value);
}
