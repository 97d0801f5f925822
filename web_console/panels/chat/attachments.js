// Files as the protocol's content blocks, and back.

/** @import { protocol } from "../../../sdk/js/index.js" */
import { h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";

/** @typedef {protocol.Message["content"][number]} Block */

/**
 * @param {File} file
 * @returns {Promise<Block>}
 */
export async function blockOf(file) {
  /** @type {string} */
  const url = await new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
  const data = url.slice(url.indexOf(",") + 1);
  /** @param {string} media_type */
  const source = (media_type) => ({ type: /** @type {const} */ ("base64"), media_type, data });
  if (/^image\/(png|jpeg|gif|webp)$/.test(file.type)) return { type: "image", source: source(file.type) };
  if (/^audio\/(mpeg|(x-)?wav)$/.test(file.type)) {
    return { type: "audio", source: { data, format: file.type.endsWith("wav") ? "wav" : "mp3" } };
  }
  if (/^video\/(mp4|quicktime|webm|mpeg)$/.test(file.type)) return { type: "video", source: source(file.type) };
  if (file.type === "application/pdf") return { type: "document", name: file.name, source: source(file.type) };
  // Browsers know no type for most source files, so the bytes decide.
  try {
    new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
  } catch (cause) {
    throw new Error(`${file.name} cannot be attached; choose an image, a video, WAV, MP3, PDF or UTF-8 text.`, {
      cause,
    });
  }
  return { type: "document", name: file.name, source: source("text/plain") };
}

/**
 * The media fields of a `session.send`.
 * @param {Block[]} blocks
 */
export function payloadOf(blocks) {
  return {
    images: blocks.filter((block) => block.type === "image").map(({ source }) => source.data),
    audio: blocks.filter((block) => block.type === "audio").map(({ source }) => source),
    videos: blocks.filter((block) => block.type === "video").map(({ source }) => source.data),
    documents: blocks
      .filter((block) => block.type === "document")
      .map(({ name, source }) => ({ name, media_type: source.media_type, data: source.data })),
  };
}

/** @param {Block} block */
export function attachmentView(block) {
  if (block.type === "image") {
    return h("img", { src: `data:${block.source.media_type};base64,${block.source.data}`, alt: "Attached image" });
  }
  if (block.type === "audio") {
    return h("audio", { controls: true, src: `data:audio/${block.source.format};base64,${block.source.data}` });
  }
  if (block.type === "video") {
    const src = `data:${block.source.media_type};base64,${block.source.data}`;
    return h("video", { controls: true, preload: "metadata", src, "aria-label": "Attached video" });
  }
  return attachmentChip(block);
}

/**
 * Names an attachment, and needs none of its data.
 * @param {Block} block
 */
export function attachmentChip(block) {
  const name = block.type === "document" ? block.name : ["image", "audio", "video"].includes(block.type) && block.type;
  return name !== false && h("span.chip", null, icon("attach"), h("span.clip", null, name));
}
