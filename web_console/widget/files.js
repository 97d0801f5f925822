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
  try {
    new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
  } catch (cause) {
    const advice = "choose an image, a video, WAV, MP3, PDF or UTF-8 text";
    throw new Error(`${file.name} cannot be attached; ${advice}.`, { cause });
  }
  return { type: "file", filename: file.name, mediaType: "text/plain", url };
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
