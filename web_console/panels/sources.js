// The sources that a model's message cites.

/** @import { protocol } from "../../sdk/js/index.js" */
import { h } from "../lib/dom.js";

/**
 * Lists each source once, however many passages cite it.
 * @param {protocol.Message} message
 */
export function sourcesView({ content }) {
  const citations = content.flatMap((block) => (block.type === "text" && block.citations) || []);
  const sources = new Map(citations.map((each) => [each.url ?? each.file_id ?? each.title ?? each.cited_text, each]));
  const items = [...sources.values()].map((source) => h("li", null, sourceLine(source)));
  return items.length > 0 && h("ol.sources", { "aria-label": "Sources" }, items);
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
