// Parses the Markdown inside a block, by the rules of CommonMark and of GitHub's strikethrough.

import { ENTITIES } from "./entities.js";

/**
 * @typedef {string | { tag: "em" | "strong" | "s" | "code" | "a" | "br", href?: string, children: Inline[] }} Inline
 * @typedef {{ mark: string, length: number, unused: number, canOpen: boolean, canClose: boolean }} Delimiter
 */

// These limits keep the page responsive whatever the text is.
const MAX_OPEN_DELIMITERS = 50;
const MAX_DELIMITER_LENGTH = 10;

const TOKEN =
  /\\[!-/:-@[-`{-~\n]|&#?\w{1,8};|`+|\*+|_+|~+|!?\[|\]|<br ?\/?>|<https?:\/\/[^\s<>]{1,2000}>|(?<![a-z\d])https?:\/\/[^\s<>[\]`"\u3000-\u303f\uff00-\uff65]+/gi;
const ESCAPE = /\\[!-/:-@[-`{-~]|&#?\w{1,8};/g;
// What follows a link's label: an address, which may have parentheses two deep, and an optional title.
const TARGET =
  /\(\s*(?:<(https?:\/\/[^<>\n]{1,2000})>|(https?:\/\/(?:[^\s()\\]|\\\S|\((?:[^\s()]|\([^\s()]{0,200}\)){0,200}\)){1,2000}))(?:\s+(?:"[^"]{0,500}"|'[^']{0,500}'))?\s*\)/iy;
const PUNCTUATION = /[\p{P}\p{S}]/u;

/**
 * @param {string} text
 * @param {boolean} [isCell] A table cell has no other way to break a line than <br>.
 * @returns {Inline[]}
 */
export function parseInline(text, isCell) {
  /** @type {(Inline | Delimiter)[]} */
  const pieces = [];
  /** @type {number[]} Where each unclosed [ is in `pieces`. */
  let brackets = [];
  let at = 0;
  for (let match; (match = matchFrom(TOKEN, text, at));) {
    const { 0: token, index } = match;
    pieces.push(text.slice(at, index));
    at = index + token.length;
    if (token[0] === "`") {
      const end = closingBackticks(text, token, at);
      pieces.push(end < 0 ? token : codeSpan(text.slice(at, end)));
      if (end >= 0) at = end + token.length;
    } else if (token === "[" || token === "![") {
      brackets.push(pieces.push(token) - 1);
    } else if (token === "]") {
      const start = brackets.pop();
      const target = start !== undefined && matchFrom(TARGET, text, at);
      if (target) {
        const [opening, ...label] = pieces.splice(start);
        const href = (target[1] ?? target[2]).replace(ESCAPE, unescaped);
        const children = withEmphasis(label.flatMap(withoutLink));
        // An image is never loaded. It becomes a link, which needs some text.
        pieces.push({ tag: "a", href, children: opening === "![" && !children.some(Boolean) ? [href] : children });
        // A link cannot contain a link.
        [at, brackets] = [at + target[0].length, []];
      } else pieces.push(token);
    } else if (/^<br/i.test(token)) {
      pieces.push(isCell ? { tag: "br", children: [] } : token);
    } else if (/^http/i.test(token)) {
      const href = withoutTrailingPunctuation(token);
      pieces.push(href.endsWith("://") ? href : { tag: "a", href, children: [href] });
      at = index + href.length;
    } else if (token[0] === "<") {
      pieces.push({ tag: "a", href: token.slice(1, -1), children: [token.slice(1, -1)] });
    } else {
      pieces.push("*_~".includes(token[0]) ? delimiterAt(text, index, token) : unescaped(token));
    }
  }
  return withEmphasis([...pieces, text.slice(at)]);
}

/**
 * @param {Inline | Delimiter} piece
 * @returns {(Inline | Delimiter)[]}
 */
function withoutLink(piece) {
  return typeof piece !== "string" && !isDelimiter(piece) && piece.href ? piece.children : [piece];
}

/** @param {string} address A bare address, which may end a sentence or stand in parentheses. */
function withoutTrailingPunctuation(address) {
  let [end, unopened] = [address.length, address.split(")").length - address.split("(").length];
  while (".,:;!?'*_~".includes(address[end - 1]) || (address[end - 1] === ")" && unopened-- > 0)) end--;
  return address.slice(0, end);
}

/**
 * @param {RegExp} pattern
 * @param {string} text
 * @param {number} from
 */
function matchFrom(pattern, text, from) {
  pattern.lastIndex = from;
  return pattern.exec(text);
}

/** @param {string} token A backslash and its character, or an entity. */
function unescaped(token) {
  if (token[0] === "\\") return token[1];
  const code = token[1] === "#" ? Number(`0${token.slice(2, -1)}`) : NaN;
  return code > 0 && code <= 0x10ffff ? String.fromCodePoint(code) : (ENTITIES.get(token.slice(1, -1)) ?? token);
}

/**
 * @param {string} text
 * @param {string} opening
 * @param {number} from
 */
function closingBackticks(text, opening, from) {
  for (let run; (run = matchFrom(/`+/g, text, from)); from = run.index + run[0].length) {
    if (run[0] === opening) return run.index;
  }
  return -1;
}

/**
 * @param {string} text
 * @returns {Inline}
 */
function codeSpan(text) {
  const code = text.replaceAll("\n", " ");
  const isPadded = code.startsWith(" ") && code.endsWith(" ") && code.trim();
  return { tag: "code", children: [isPadded ? code.slice(1, -1) : code] };
}

/**
 * The characters on both sides of a run of *, _ or ~ decide whether it can open or close emphasis.
 * @param {string} text
 * @param {number} index
 * @param {string} run
 * @returns {Delimiter | string}
 */
function delimiterAt(text, index, run) {
  const { 0: mark, length } = run;
  if (mark === "~" ? length !== 2 : length > MAX_DELIMITER_LENGTH) return run;
  // An emoji takes two code units.
  const before = kindOf([...text.slice(Math.max(index - 2, 0), index)].at(-1));
  const after = kindOf([...text.slice(index + length, index + length + 2)][0]);
  const startsWord = after === "letter" || (after === "punctuation" && before !== "letter");
  const endsWord = before === "letter" || (before === "punctuation" && after !== "letter");
  // An underscore inside a word, as in snake_case, is no emphasis.
  const canOpen = startsWord && (mark !== "_" || before !== "letter");
  const canClose = endsWord && (mark !== "_" || after !== "letter");
  return { mark, length, unused: length, canOpen, canClose };
}

function kindOf(character = " ") {
  return /\s/.test(character) ? "space" : PUNCTUATION.test(character) ? "punctuation" : "letter";
}

/**
 * Pairs each closing delimiter with the nearest opening one. A delimiter with no partner stays text.
 * @param {(Inline | Delimiter)[]} pieces
 */
function withEmphasis(pieces) {
  /** @type {(Inline | Delimiter)[]} */
  const done = [];
  /** @type {Delimiter[]} */
  const openers = [];
  for (const piece of pieces) {
    if (isDelimiter(piece)) {
      while (piece.canClose && piece.unused) {
        const at = openers.findLastIndex((opener) => canPair(opener, piece));
        if (at < 0) break;
        const opener = openers[at];
        const used = Math.min(opener.unused, piece.unused, 2);
        const children = done.splice(done.lastIndexOf(opener) + 1).map(asInline);
        done.push({ tag: piece.mark === "~" ? "s" : used === 2 ? "strong" : "em", children });
        opener.unused -= used;
        piece.unused -= used;
        openers.length = opener.unused ? at + 1 : at;
      }
      if (piece.canOpen && piece.unused && openers.length < MAX_OPEN_DELIMITERS) openers.push(piece);
    }
    done.push(piece);
  }
  return done.map(asInline);
}

/**
 * @param {Delimiter} opener
 * @param {Delimiter} closer
 */
function canPair(opener, closer) {
  // CommonMark's "rule of 3" makes *a**b**c* one emphasis with a strong part.
  const isAmbiguous = opener.canClose || closer.canOpen;
  const breaksRule = isAmbiguous && (opener.length + closer.length) % 3 === 0 && opener.length % 3 !== 0;
  return opener.mark === closer.mark && !breaksRule;
}

/** @param {Inline | Delimiter} piece */
function isDelimiter(piece) {
  return typeof piece !== "string" && "mark" in piece;
}

/** @param {Inline | Delimiter} piece */
function asInline(piece) {
  return isDelimiter(piece) ? piece.mark.repeat(piece.unused) : piece;
}
