// What the tenant has spent in a period, by day, model, agent and account, and the accounts' caps.

/** @import { Group, Measure } from "./usage/amounts.js" */
/** @import { Range } from "./usage/period.js" */
import { h, show } from "../lib/dom.js";
import { count, excerpt } from "../lib/format.js";
import { field } from "../lib/forms.js";
import { card, collapsible } from "../lib/widgets.js";
import { Page } from "./page.js";
import { costText, summarise, tokenText, totalOf } from "./usage/amounts.js";
import { Caps } from "./usage/caps.js";
import { dayChart, legend } from "./usage/charts.js";
import { periodPicker } from "./usage/period.js";
import { usageTable } from "./usage/table.js";

const GROUPINGS = /** @type {const} */ (["day", "model", "agent", "account"]);
const MAX_ROWS = 10;

export class Usage extends Page {
  pollMs = 30_000;
  #period = periodPicker(() => this.load());
  /** @type {Measure} */
  #measure = "cost";
  /** @type {{ range: Range, summaries: Group[][] } | undefined} */
  #loaded;
  #report = h("div");
  #caps = new Caps(this.client, this.load);
  /** @type {Set<string>} */
  #opened = new Set();

  build() {
    const onchange = (/** @type {{ target: { value: Measure } }} */ { target }) => {
      this.#measure = target.value;
      this.draw();
    };
    const measure = field("Chart", "measure", { choices: { cost: "Cost", tokens: "Tokens" }, onchange });
    this.content.append(h("div.filters", null, this.#period.fields, measure), this.#report, this.#caps.element);
  }

  async refresh() {
    try {
      const range = this.#period.range();
      const summaries = await Promise.all(GROUPINGS.map((group_by) => summarise(this.client, { group_by, ...range })));
      this.#loaded = { range, summaries };
    } catch (error) {
      // The last numbers may be those of another period.
      this.#loaded = undefined;
      throw error;
    } finally {
      this.draw();
    }
    const [, , , accounts] = this.#loaded.summaries;
    await this.#caps.refresh(largestFirst(accounts, "cost").map(({ key }) => key));
  }

  draw() {
    const loaded = this.#loaded;
    show(this.#report, [loaded, this.#measure], () => loaded && this.#reportView(loaded.range, loaded.summaries));
  }

  /**
   * @param {Range} range
   * @param {Group[][]} summaries
   */
  #reportView(range, [days, models, agents, accounts]) {
    if (!days.length) return h("p.card.card-body.muted", null, "No model was called in this period.");
    const table = () => usageTable("Day", days, this.#measure);
    const folded = collapsible("Show as a table", table, { key: "Day", opened: this.#opened });
    const chart = h("div.card-body", null, dayChart(days, range, this.#measure), legend(this.#measure), folded);
    return h(
      "div.cards",
      null,
      totalsView(days, models),
      card("By day", h("small", null, "UTC"), chart),
      this.#ranking("Model", models),
      this.#ranking("Agent", agents),
      this.#ranking("Account", accounts),
    );
  }

  /**
   * @param {string} label
   * @param {Group[]} groups
   */
  #ranking(label, groups) {
    const [noun, sorted] = [label.toLowerCase(), largestFirst(groups, this.#measure)];
    const table = (/** @type {Group[]} */ rows) => usageTable(label, rows, this.#measure, sorted[0]);
    const rest = sorted.slice(MAX_ROWS);
    const options = { key: label, opened: this.#opened };
    const more = rest.length > 0 && collapsible(count(rest.length, `more ${noun}`), () => table(rest), options);
    return card(`By ${noun}`, [], h("div.card-body", null, table(sorted.slice(0, MAX_ROWS)), more));
  }
}

/**
 * @param {Group[]} groups
 * @param {Measure} measure
 */
function largestFirst(groups, measure) {
  return groups.toSorted((a, b) => Number(b[measure]) - Number(a[measure]));
}

/**
 * @param {Group[]} days
 * @param {Group[]} models
 */
function totalsView(days, models) {
  const total = totalOf(days);
  const figures = { Cost: costText(total), Tokens: tokenText(total), Requests: total.requests.toLocaleString("en") };
  const pairs = Object.entries(figures).map(([label, text]) =>
    h("div", null, h("dt", null, label), h("dd", null, text)),
  );
  const unpriced = excerpt(models.flatMap(({ key, isUnpriced }) => (isUnpriced ? key : [])).join(", "));
  const warning = `The cost leaves out some requests, since no price was known for: ${unpriced}. Set a price in the profile to count later requests.`;
  return h(
    "div.card.card-body",
    null,
    h("dl.figures.large", null, pairs),
    unpriced && h("p.callout.warn", null, warning),
  );
}

customElements.define("ak-usage", Usage);
