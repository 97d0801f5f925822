// Splits Markdown into blocks, by the rules of CommonMark and of GitHub's tables.

/**
 * @typedef {{ type: "quote", children: Block[] }} Quote
 * @typedef {{ type: "item", indent: number, children: Block[] }} Item
 * @typedef {{ type: "list", marker: string, start?: number, items: Item[] }} List
 * @typedef {{ type: "paragraph", lines: string[] }} Paragraph
 * @typedef {{ type: "code", fence: string, indent: number, language: string, lines: string[] }} Code
 * @typedef {{ type: "table", alignments: string[], rows: string[][] }} Table
 * @typedef {{ type: "heading", level: number, text: string }} Heading
 * @typedef {Quote | List | Paragraph | Code | Table | Heading | { type: "rule" }} Block
 */

// These limits keep the page responsive whatever the text is.
const MAX_DEPTH = 20;
const MAX_COLUMNS = 50;

const TAB = 4;
const CODE_INDENT = 4;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^ {0,3}(?:([-*+])|(\d{1,9})([.)]))(?=[ \t]|$)/;
const FENCE = /^( {0,3})(`{3,}(?!`)(?=[^`]*$)|~{3,})(.*)/s;
const HEADING = /^ {0,3}(#{1,6})(?:[ \t]|$)(.*)/s;
const RULE = /^ {0,3}([-*_])(?:[ \t]*\1){2,}[ \t]*$/;
const UNDERLINE = /^ {0,3}(?:(=+)|-+)[ \t]*$/;

/** @param {string} text */
export function parseBlocks(text) {
  const parser = new BlockParser();
  for (const line of text.replace(/\r?\n$/, "").split(/\r?\n/)) parser.read(line);
  return parser.blocks;
}

class BlockParser {
  /** @type {Block[]} */
  blocks = [];
  /** @type {(Quote | Item)[]} The quotes and list items that the next line may continue, outermost first. */
  #containers = [];
  /** @type {Paragraph | Code | Table | undefined} The block that the next line may continue. */
  #leaf;

  /** @param {string} line */
  read(line) {
    let depth = 0;
    for (const container of this.#containers) {
      const rest = inside(container, line);
      if (rest === undefined) break;
      [line, depth] = [rest, depth + 1];
    }
    const isInside = depth === this.#containers.length;
    if (isInside && this.#continuesLeaf(line)) return;
    // A paragraph may go on without the indent of its list item, or the > of its quote.
    if (this.#leaf?.type === "paragraph" && !endsParagraph(line, isInside)) return void this.#leaf.lines.push(line);
    [this.#containers.length, this.#leaf] = [depth, undefined];
    this.#startLeaf(this.#startContainers(line));
  }

  get #siblings() {
    return this.#containers.at(-1)?.children ?? this.blocks;
  }

  /** @param {string} line */
  #continuesLeaf(line) {
    const leaf = this.#leaf;
    if (leaf?.type === "paragraph") return this.#convertsParagraph(leaf, line);
    if (leaf?.type === "table") {
      if (endsParagraph(line, false) || indentOf(line) >= CODE_INDENT) return false;
      leaf.rows.push(cellsOf(line));
    } else if (leaf) {
      if (!leaf.fence && line.trim() && indentOf(line) < CODE_INDENT) return false;
      const [, , fence, rest] = FENCE.exec(line) ?? [];
      if (leaf.fence && fence?.startsWith(leaf.fence) && !rest.trim()) this.#leaf = undefined;
      else leaf.lines.push(dedent(line, leaf.indent));
    }
    return Boolean(leaf);
  }

  /**
   * A line of dashes makes a table or a heading of the text above it.
   * @param {Paragraph} paragraph
   * @param {string} line
   */
  #convertsParagraph({ lines }, line) {
    const [table, underline] = [tableOf(lines[lines.length - 1], line), UNDERLINE.exec(line)];
    if (table) {
      lines.pop();
      if (!lines.length) this.#siblings.pop();
      this.#siblings.push(table);
    } else if (underline) {
      this.#siblings.splice(-1, 1, { type: "heading", level: underline[1] ? 1 : 2, text: lines.join("\n") });
    } else return false;
    this.#leaf = table;
    return true;
  }

  /**
   * Returns the rest of the line.
   * @param {string} line
   */
  #startContainers(line) {
    while (this.#containers.length < MAX_DEPTH && !RULE.test(line)) {
      const item = ITEM.exec(line);
      if (item) line = this.#startItem(item, line.slice(item[0].length));
      else if (QUOTE.test(line)) {
        /** @type {Quote} */
        const quote = { type: "quote", children: [] };
        this.#siblings.push(quote);
        this.#containers.push(quote);
        line = line.replace(QUOTE, "");
      } else break;
    }
    return line;
  }

  /**
   * @param {string[]} match
   * @param {string} rest
   */
  #startItem([prefix, bullet, number, delimiter], rest) {
    const spaces = indentOf(rest, prefix.length);
    const gap = rest.trim() && spaces <= CODE_INDENT ? spaces : 1;
    /** @type {Item} */
    const item = { type: "item", indent: prefix.length + gap, children: [] };
    const [last, marker] = [this.#siblings.at(-1), bullet ?? delimiter];
    if (last?.type === "list" && last.marker === marker) last.items.push(item);
    else this.#siblings.push({ type: "list", marker, start: number ? Number(number) : undefined, items: [item] });
    this.#containers.push(item);
    return " ".repeat(Math.max(spaces - gap, 0)) + rest.trimStart();
  }

  /** @param {string} line */
  #startLeaf(line) {
    if (!line.trim()) return;
    const [fence, heading] = [FENCE.exec(line), HEADING.exec(line)];
    if (RULE.test(line)) return void this.#siblings.push({ type: "rule" });
    if (heading) {
      const text = heading[2].trim().replace(/(?:^|[ \t])#+$/, "");
      return void this.#siblings.push({ type: "heading", level: heading[1].length, text });
    }
    if (fence) {
      const [language] = fence[3].trim().split(/\s/);
      this.#leaf = { type: "code", fence: fence[2], indent: fence[1].length, language, lines: [] };
    } else if (indentOf(line) >= CODE_INDENT) {
      this.#leaf = { type: "code", fence: "", indent: CODE_INDENT, language: "", lines: [dedent(line, CODE_INDENT)] };
    } else this.#leaf = { type: "paragraph", lines: [line] };
    this.#siblings.push(this.#leaf);
  }
}

/**
 * Returns the part of the line that is inside the container, or nothing if the line does not continue the container.
 * @param {Quote | Item} container
 * @param {string} line
 */
function inside(container, line) {
  if (container.type === "quote") return QUOTE.test(line) ? line.replace(QUOTE, "") : undefined;
  const continues = line.trim() ? indentOf(line) >= container.indent : container.children.length > 0;
  return continues ? dedent(line, container.indent) : undefined;
}

/**
 * @param {string} line
 * @param {boolean} isInside Whether the line is in the paragraph's own container. A list must then start with 1.
 */
function endsParagraph(line, isInside) {
  if (!line.trim() || [QUOTE, FENCE, HEADING, RULE].some((start) => start.test(line))) return true;
  const [prefix, , number = "1"] = ITEM.exec(line) ?? [];
  return prefix !== undefined && (!isInside || (Number(number) === 1 && line.slice(prefix.length).trim() !== ""));
}

/**
 * @param {string} header
 * @param {string} line
 * @returns {Table | undefined}
 */
function tableOf(header, line) {
  if (!header.includes("|") || !/^ {0,3}(?!-\s)[-:|][-:|\s]+$/.test(line)) return undefined;
  const [titles, dashes] = [cellsOf(header), cellsOf(line)];
  const fits = titles.length === dashes.length && titles.length > 0 && titles.length <= MAX_COLUMNS;
  if (!fits || !dashes.every((cell) => /^:?-+:?$/.test(cell))) return undefined;
  const alignments = dashes.map((cell) => (!cell.endsWith(":") ? "left" : cell.startsWith(":") ? "center" : "right"));
  return { type: "table", alignments, rows: [titles] };
}

/** @param {string} line */
function cellsOf(line) {
  const cells = line.trim().split(/(?<!\\)\|/);
  if (!cells[0]) cells.shift();
  if (!cells.at(-1)) cells.pop();
  return cells.map((cell) => cell.replaceAll("\\|", "|").trim());
}

/**
 * Returns the width of the white space at the start of `text`.
 * @param {string} text
 * @param {number} [column] Where `text` starts in its line, which decides the width of a tab.
 */
function indentOf(text, column = 0) {
  let end = column;
  for (let at = 0; text[at] === " " || text[at] === "\t"; at++) end += text[at] === " " ? 1 : TAB - (end % TAB);
  return end - column;
}

/**
 * Removes up to `width` columns of indent. Later tabs stay, because they matter in code.
 * @param {string} line
 * @param {number} width
 */
function dedent(line, width) {
  let [at, column] = [0, 0];
  while (column < width && (line[at] === " " || line[at] === "\t")) {
    column += line[at++] === " " ? 1 : TAB - (column % TAB);
  }
  return " ".repeat(Math.max(column - width, 0)) + line.slice(at);
}
