// Shows the parts of a message or an artifact. Nothing from an agent is parsed as HTML or loaded from a URL.

/** @import { FilePart, Part } from "./api.js" */
import { fill, h, patch } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { drawMarkdown } from "../lib/markdown/render.js";
import { highlighted } from "../lib/views.js";
import { button, clipped, jsonOrText } from "../lib/widgets.js";
import { messageOf } from "../state/store.js";
import { request } from "./api.js";

const MAX_MARKDOWN_LENGTH = 200_000;
const MAX_PARTS = 200;
const IMAGE = /^image\/(png|jpeg|gif|webp|avif|bmp)$/;
const AUDIO = /^audio\/[\w.+-]+$/;
const ROUNDED = "A2A data holds numbers as floats, so an integer above 2^53 may have been rounded.";
const REVOKE_MS = 60_000;

/**
 * @param {HTMLElement} parent
 * @param {number} entryId
 * @param {Part[]} parts
 */
export function drawParts(parent, entryId, parts, limit = MAX_PARTS) {
  const shown = parts.slice(0, limit);
  const more = () => button("Show more parts", () => drawParts(parent, entryId, parts, limit + MAX_PARTS));
  patch(parent, [
    ...shown.map((part, index) => ({
      key: `${index}`,
      // Markdown keeps its element, so that streaming redraws only the last block.
      state: isMarkdown(part) || part,
      build: () => (isMarkdown(part) ? h("div.prose") : partView(entryId, part)),
    })),
    parts.length > limit && { key: "more", state: [limit, parts.length], build: more },
  ]);
  for (const [index, part] of shown.entries()) {
    if (part.kind === "text" && isMarkdown(part))
      drawMarkdown(/** @type {HTMLElement} */ (parent.children[index]), part.text);
  }
}

/** @param {Part} part */
function isMarkdown(part) {
  return part.kind === "text" && part.text.length <= MAX_MARKDOWN_LENGTH;
}

/**
 * @param {number} entryId
 * @param {Part} part
 */
function partView(entryId, part) {
  switch (part.kind) {
    case "title":
      return h("h3.hub-title.clip", null, part.text);
    case "data":
      return h("div", null, highlighted(part.text), part.may_be_rounded && h("small", null, ROUNDED));
    case "link":
      return linkView(part.name, part.url);
    case "file":
      return fileView(entryId, part);
    default:
      return clipped(part.text);
  }
}

/**
 * @param {string} name
 * @param {string} url
 */
function linkView(name, url) {
  const isWeb = /^https?:\/\//i.test(url) && URL.canParse(url);
  const link = isWeb ? h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, url) : clipped(url);
  return h("div.text", null, name && h("bdi", null, `${name}: `), link);
}

/**
 * @param {number} entryId
 * @param {FilePart} part
 */
function fileView(entryId, { index, name, type, size }) {
  const read = async () => (await request("GET", `entries/${entryId}/files/${index}`)).blob();
  const preview = h("div.hub-preview");
  const load = async () => fill(preview, await previewOf(await read(), name, type));
  // A long conversation may hold many large files.
  const observer = new IntersectionObserver((changes) => {
    if (!changes.some((each) => each.isIntersecting)) return;
    observer.disconnect();
    load().catch((error) => fill(preview, h("p.problem", null, messageOf(error))));
  });
  const amount = size < 10_000 ? count(size, "byte") : `${number(Math.round(size / 1000))} kB`;
  const download = button("Download", async () => save(await read(), name), { className: "small" });
  const label = [icon("attach"), h("b.clip", { title: name }, name), h("small.clip.grow", null, `${amount} · ${type}`)];
  const element = h("figure.call", null, h("figcaption.row", null, label, download), preview);
  observer.observe(element);
  return element;
}

/**
 * @param {Blob} blob
 * @param {string} name
 * @param {string} type
 */
async function previewOf(blob, name, type) {
  if (IMAGE.test(type) || AUDIO.test(type)) {
    const src = `data:${type};base64,${await base64Of(blob)}`;
    const onerror = () => media.replaceWith(h("small", null, "The browser cannot show this file."));
    /** @type {HTMLElement} */
    const media = IMAGE.test(type)
      ? h("img", { src, alt: name, onerror })
      : h("audio", { src, controls: true, "aria-label": name, onerror });
    return media;
  }
  let text;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(await blob.arrayBuffer());
  } catch {
    return undefined;
  }
  if (text.includes("\0")) return undefined;
  if (type === "text/markdown" && text.length <= MAX_MARKDOWN_LENGTH) return drawMarkdown(h("div.prose"), text);
  return type === "application/json" ? jsonOrText(text) : h("div.code", null, clipped(text));
}

/**
 * @param {Blob} blob
 * @returns {Promise<string>}
 */
export function base64Of(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(blob.size ? String(reader.result).replace(/^.*,/, "") : "");
    reader.onerror = () => reject(new Error("A file cannot be read. Attach it again."));
    reader.readAsDataURL(blob);
  });
}

/**
 * @param {Blob} blob
 * @param {string} name
 */
function save(blob, name) {
  // A blob has the hub's origin, so it must not have a type that a browser would render.
  const href = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), REVOKE_MS);
}
