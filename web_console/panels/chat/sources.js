// The sources that a model's message cites.

/** @import { protocol } from "../../../sdk/js/index.js" */
import { h } from "../../lib/dom.js";

/**
 * Lists each source once, with the passages that are cited from it.
 * @param {protocol.Message} message
 */
export function sourcesView({ content }) {
  const citations = content.flatMap((block) => (block.type === "text" && block.citations) || []);
  /** @type {Map<unknown, protocol.Citation[]>} */
  const sources = new Map();
  for (const each of citations) {
    const key = each.url ?? each.file_id ?? each.title ?? each.cited_text;
    sources.set(key, [...(sources.get(key) ?? []), each]);
  }
  const items = [...sources.values()].map((cited) => h("li", null, sourceLine(cited[0]), passages(cited)));
  return items.length > 0 && h("ol.sources", { "aria-label": "Sources" }, items);
}

/** @param {protocol.Citation[]} citations */
function passages(citations) {
  // A source with no other name is listed under its passage.
  const named = citations.filter(({ url, title, file_id, cited_text }) => cited_text && (url ?? title ?? file_id));
  return [...new Set(named.map(({ cited_text }) => cited_text))].map((text) => h("blockquote", null, text));
}

/** @param {protocol.Citation} citation */
function sourceLine({ url, title, file_id, cited_text }) {
  const address = webAddress(url ?? "");
  const name = title ?? url ?? file_id ?? cited_text;
  if (!address) return [name, title && h("small", null, url ?? file_id)];
  const link = h("a", { href: address.href, title: address.href, target: "_blank", rel: "noopener noreferrer" }, name);
  // The page chooses its own title, so also show where the link leads.
  return [link, title && h("small", null, address.host)];
}

/** @param {string} url */
function webAddress(url) {
  const address = URL.canParse(url) ? new URL(url) : undefined;
  return address?.protocol === "http:" || address?.protocol === "https:" ? address : undefined;
}
