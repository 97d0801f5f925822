// The accounts' caps, with what each account has spent against its cap.

/** @import { Client, protocol } from "../../../sdk/js/index.js" */
/** @import { Group } from "./amounts.js" */
import { h, patch } from "../../lib/dom.js";
import { dateTime, number } from "../../lib/format.js";
import { field, openDialog } from "../../lib/forms.js";
import { badge, button, card } from "../../lib/widgets.js";
import { costText, summarise, tokenText, totalOf } from "./amounts.js";
import { bar, toneOf } from "./charts.js";
import { dateOf } from "./period.js";

const DEFAULT_ACCOUNT = "*";
const MAX_ACCOUNTS = 20;
const PERIODS = { day: "a day", month: "a month", total: "in total" };
const EXACT_DOLLARS = new Intl.NumberFormat("en", { style: "currency", currency: "USD", maximumFractionDigits: 9 });

/** The kernel cannot list caps, so this shows those of the largest accounts and of the accounts that the user names. */
export class Caps {
  #list = h("div.entries");
  /** @type {Set<string>} */
  #named = new Set();
  /** @type {Client} */
  #client;
  /** @type {() => void} */
  #reload;

  /**
   * @param {Client} client
   * @param {() => void} reload
   */
  constructor(client, reload) {
    [this.#client, this.#reload] = [client, reload];
    const text = `Shows the period's ${MAX_ACCOUNTS} largest accounts. Other accounts, and the tenant as a whole, may have caps too.`;
    const find = button("Find an account", () => this.#find());
    this.element = card("Caps", find, this.#list, h("small.card-note", null, text));
  }

  /** @param {string[]} accounts The largest first. */
  async refresh(accounts) {
    const shown = new Set([DEFAULT_ACCOUNT, ...this.#named, ...accounts.slice(0, MAX_ACCOUNTS)]);
    const parts = [...shown].map(async (account) => {
      const budget = await this.#client.budgetGet({ account });
      const spent = budget.source && account !== DEFAULT_ACCOUNT ? await this.#spending(budget) : undefined;
      return { key: account, state: [budget, spent], build: () => this.#entry(budget, spent) };
    });
    patch(this.#list, await Promise.all(parts));
  }

  /**
   * `budget.spent` does not tell whether it leaves out unknown prices, or includes estimates.
   * @param {protocol.Budget} budget
   */
  async #spending({ account, period, resets_at }) {
    const lastDay = resets_at && dateOf(Date.parse(resets_at) - 1);
    const since = lastDay ? (period === "day" ? lastDay : `${lastDay.slice(0, 8)}01`) : undefined;
    return totalOf(await summarise(this.#client, { group_by: "account", account, since }));
  }

  /**
   * @param {protocol.Budget} budget
   * @param {Group} [spent]
   */
  #entry(budget, spent) {
    const { account, source, max_cost_usd, max_tokens } = budget;
    const isOwn = source === "account";
    const isReached = spent && (spent.cost >= (max_cost_usd ?? Infinity) || spent.tokens >= (max_tokens ?? Infinity));
    const title = h("div.row.grow", null, h("strong", null, nameOf(account)), isReached && reachedBadge());
    return h(
      "article.entry.cap",
      { "aria-label": nameOf(account) },
      h(
        "div.row",
        null,
        title,
        isOwn && button("Remove", () => this.#confirmRemove(account), { writes: true }),
        button(isOwn ? "Change" : "Set cap", () => this.#edit(budget), { writes: true }),
      ),
      h("small", null, termsOf(budget)),
      spent && meters(budget, spent),
    );
  }

  #find() {
    openDialog("Find an account", {
      fields: field("Account", "account", { required: true, maxlength: 256, hint: "It need not have any usage yet." }),
      submit: "Show its cap",
      writes: false,
      act: async ({ account }) => this.#named.add((await this.#client.budgetGet({ account: account.trim() })).account),
      done: this.#reload,
    });
  }

  /** @param {protocol.Budget} budget */
  #edit({ account, source, max_cost_usd, max_tokens, period }) {
    const limit = { type: "number", min: 0, placeholder: "No cap" };
    const choices = { day: "Each day (UTC)", month: "Each month (UTC)", total: "In total" };
    openDialog(`Cap for ${nameOf(account)}`, {
      text: "What was already spent in the period counts. Once the cap is reached, runs fail.",
      fields: [
        field("Dollars", "max_cost_usd", {
          ...limit,
          value: max_cost_usd,
          step: "any",
          hint: "Under a cap in dollars, a model with no price cannot run.",
        }),
        field("Tokens", "max_tokens", { ...limit, value: max_tokens, max: Number.MAX_SAFE_INTEGER }),
        field("Period", "period", { value: source ? period : "month", choices }),
      ],
      submit: "Save cap",
      act: ({ max_cost_usd, max_tokens, period }) => {
        if (!max_cost_usd && !max_tokens) throw new Error("Give a cap in dollars, in tokens, or both.");
        return this.#client.budgetSet({
          account,
          max_cost_usd: max_cost_usd ? Number(max_cost_usd) : undefined,
          max_tokens: max_tokens ? Number(max_tokens) : undefined,
          period: /** @type {protocol.Budget["period"]} */ (period),
        });
      },
      done: this.#reload,
    });
  }

  /** @param {string} account */
  #confirmRemove(account) {
    const isDefault = account === DEFAULT_ACCOUNT;
    openDialog(`Remove the cap for ${nameOf(account)}`, {
      text: isDefault ? "Accounts keep their own caps." : "The default cap then applies, if there is one.",
      fields: [],
      submit: "Remove",
      danger: true,
      act: () => this.#client.budgetDelete({ account }),
      done: this.#reload,
    });
  }
}

/** @param {string} account */
function nameOf(account) {
  return account === DEFAULT_ACCOUNT ? "Default for accounts" : account || "No account";
}

function reachedBadge() {
  const element = badge("cap reached");
  element.dataset.tone = "bad";
  return element;
}

/** @param {protocol.Budget} budget */
function termsOf({ source, max_cost_usd, max_tokens, period, resets_at }) {
  if (!source) return "No cap";
  const limits = [
    max_cost_usd !== null && EXACT_DOLLARS.format(max_cost_usd),
    max_tokens !== null && `${number(max_tokens)} tokens`,
  ];
  const terms = `${limits.filter(Boolean).join(" and ")} ${PERIODS[period]}`;
  return [terms, source === "default" && "the default cap", resets_at && `resets ${dateTime(resets_at)}`]
    .filter(Boolean)
    .join(" · ");
}

/**
 * @param {protocol.Budget} budget
 * @param {Group} spent
 */
function meters({ max_cost_usd, max_tokens, reserved }, spent) {
  /** @type {(text: string, used: number, cap: number, isUnpriced?: boolean) => HTMLElement} */
  const meter = (text, used, cap, isUnpriced) =>
    h("div", null, text, used >= cap ? bar(1, "reached") : bar(used / cap, toneOf(spent), isUnpriced));
  return h(
    "div.columns",
    null,
    max_cost_usd !== null &&
      meter(
        `Spent: ${costText(spent)} of ${EXACT_DOLLARS.format(max_cost_usd)}`,
        spent.cost,
        max_cost_usd,
        spent.isUnpriced,
      ),
    max_tokens !== null &&
      meter(`Tokens: ${tokenText(spent)} of ${number(max_tokens)}`, Number(spent.tokens), max_tokens),
    reserved.tokens > 0 &&
      h("small", null, `Requests in progress have reserved ${number(reserved.tokens)} more tokens.`),
  );
}
