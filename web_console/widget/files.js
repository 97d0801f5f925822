// Attached files, as the AI SDK's file parts.

/** @import { Part } from "./reply.js" */
import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";

const MEDIA = /^(image\/(png|jpeg|gif|webp)|audio\/(mpeg|(x-)?wav)|video\/(mp4|quicktime|webm|mpeg)|application\/pdf)$/;
// This only protects the tab's memory. The kernel has its own, configurable limit.
const MAX_MEBIBYTES = 50;

/**
 * @param {File} file
 * @returns {Promise<Part>}
 */
export async function filePart(file) {
  if (!file.size) throw new Error(`${file.name} is empty.`);
  if (file.size > MAX_MEBIBYTES << 20) throw new Error(`${file.name} is larger than ${MAX_MEBIBYTES} MiB.`);
  /** @type {string} */
  const url = await new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
  if (MEDIA.test(file.type)) return { type: "file", filename: file.name, mediaType: file.type, url };
  // Browsers know no type for most source files, so the bytes decide.
  if (await isBinary(file)) {
    throw new Error(`${file.name} cannot be attached; choose an image, a video, WAV, MP3, PDF or text.`);
  }
  return { type: "file", filename: file.name, mediaType: "text/plain", url };
}

/**
 * The kernel detects a text's encoding. Only UTF-16 and UTF-32, which begin with a mark, have zero bytes.
 * @param {File} file
 */
async function isBinary(file) {
  const start = new Uint8Array(await file.slice(0, 8192).arrayBuffer());
  return start.includes(0) && !/^(255,254|254,255|0,0,254,255),/.test(start.slice(0, 5).join());
}

/** @param {Part} file */
export function fileView({ filename, mediaType = "", url = "" }) {
  const name = filename || `Attached ${mediaType.split("/")[0]}`;
  const chip = h("span.chip", null, icon("attach"), h("span.clip", null, name));
  if (!mediaType.startsWith("image/") || !url.startsWith("data:")) return chip;
  // The host page's Content Security Policy may forbid data URLs.
  const image = h("img", { src: url, alt: name, onerror: () => image.replaceWith(chip) });
  return image;
}
