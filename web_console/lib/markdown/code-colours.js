// Colours source code: comments, strings, numbers and keywords. A wrong guess changes only a colour, never the text.

/** @import { Leaf } from "../dom.js" */
import { h } from "../dom.js";

const MAX_LENGTH = 20_000;

// A string or comment that is not closed ends with its line or with the code, so nothing is scanned twice.
const QUOTED = /"(?:[^"\\\n]|\\[^])*"?|(?<!\w)'(?:[^'\\\n]|\\.){0,200}'/;
const BACKTICKED = /`[^`]*`?/;
const PYTHON_STRING = /"""[^]*?(?:"""|$)|'''[^]*?(?:'''|$)|\b[bfr]{1,2}'[^'\n]*'?/;
const C_COMMENT = /\/\/.*|\/\*[^]*?(?:\*\/|$)/;
const HASH_COMMENT = /(?<!\S)#.*/;
const LITERAL = /\b(?:\d[\w.]*|true|false|null|nil|undefined|True|False|None)\b/;
const KEYWORD = words(`
  and as assert async await break case catch class const continue def default defer del do done elif else end enum esac
  except export extends fi finally fn for from fun func function go if impl implements import in interface is lambda let
  loop match mod mut namespace new not of or package pass private protected pub public raise range return self static
  struct super switch then this throw throws trait try type typeof use using val var void where while with yield
`);
const SQL_KEYWORD = words(`
  alter and as asc between by case create delete desc distinct drop else end exists from group having in index inner
  insert into is join key left like limit not on or order outer primary right select set table then union update values
  when where with
`);

/** @type {[string, RegExp][]} The names of languages, and a pattern with one named group for each colour. */
const LANGUAGES = [
  [
    "c c# c++ cpp cs csharp dart go golang java javascript js jsx kotlin kt php rs rust scala swift ts tsx typescript",
    tokens({ comment: [C_COMMENT], string: [QUOTED, BACKTICKED], literal: [LITERAL], keyword: [KEYWORD] }),
  ],
  [
    "bash dockerfile py python rb ruby sh shell zsh",
    tokens({ comment: [HASH_COMMENT], string: [PYTHON_STRING, QUOTED], literal: [LITERAL], keyword: [KEYWORD] }),
  ],
  [
    "css ini json jsonc jsonl toml yaml yml",
    tokens({
      comment: [/(?<!\S)(?:#(?!\w)|\/\/).*|\/\*[^]*?(?:\*\/|$)/],
      keyword: [/"[^"\n]{0,200}"(?=:)|(?<![\w-])[\w-]+(?=:\s| ?=)/],
      string: [QUOTED],
      literal: [LITERAL],
    }),
  ],
  ["sql", tokens({ comment: [/--.*/], string: [QUOTED], literal: [LITERAL], keyword: [SQL_KEYWORD] }, "gi")],
  ["html svg xml", tokens({ comment: [/<!--[^]*?(?:-->|$)/], string: [QUOTED], keyword: [/<\/?[\w:-]+|\/?>/] })],
  ["diff patch", tokens({ comment: [/^@@.*/], added: [/^\+.*/], removed: [/^-.*/] }, "gm")],
];

/**
 * @param {string} code
 * @param {string} language
 * @returns {Leaf[]}
 */
export function colouredCode(code, language) {
  const [, pattern] = LANGUAGES.find(([names]) => names.split(" ").includes(language.toLowerCase())) ?? [];
  if (!pattern || code.length > MAX_LENGTH) return [code];
  const pieces = [];
  let at = 0;
  for (const { 0: token, index, groups = {} } of code.matchAll(pattern)) {
    const kind = Object.keys(groups).find((name) => groups[name]);
    pieces.push(code.slice(at, index), h("span", { class: `code-${kind}` }, token));
    at = index + token.length;
  }
  return [...pieces, code.slice(at)];
}

/** @param {string} list */
function words(list) {
  return new RegExp(`(?<![.\\w-])(?:${list.trim().split(/\s+/).join("|")})\\b`);
}

/** @param {Record<string, RegExp[]>} kinds */
function tokens(kinds, flags = "g") {
  const groups = Object.entries(kinds).map(
    ([kind, list]) => `(?<${kind}>${list.map((each) => each.source).join("|")})`,
  );
  return new RegExp(groups.join("|"), flags);
}
