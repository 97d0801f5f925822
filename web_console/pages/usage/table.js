// Sums of usage as a table, with a bar in each row.

/** @import { Group, Measure } from "./amounts.js" */
import { h } from "../../lib/dom.js";
import { number } from "../../lib/format.js";
import { costText, tokenText } from "./amounts.js";
import { bar, toneOf } from "./charts.js";

/**
 * @param {string} label What the groups' keys are.
 * @param {Group[]} groups
 * @param {Measure} measure
 * @param {Group} [largest] The group whose bar is full. If absent, there are no bars.
 */
export function usageTable(label, groups, measure, largest) {
  const noun = label.toLowerCase();
  /** @param {Group} group */
  const row = (group) => {
    const share = Number(group[measure]) / Number(largest?.[measure]);
    return h(
      "tr",
      null,
      h(
        "th",
        { scope: "row" },
        group.key || h("i.muted", null, `No ${noun}`),
        largest && bar(share, toneOf(group), measure === "cost" && group.isUnpriced),
      ),
      [costText(group), tokenText(group), number(group.requests)].map((text) => h("td", null, text)),
    );
  };
  const headings = [label, "Cost", "Tokens", "Requests"].map((text) => h("th", { scope: "col" }, text));
  const head = h("thead", null, h("tr", null, headings));
  return h("table.sums", { "aria-label": `Usage by ${noun}` }, head, h("tbody", null, groups.map(row)));
}
