// Draws a model's Markdown. The parser's tokens become elements one by one, so no text is ever read as HTML.

import { Marked } from "../vendor/marked.js";
import { h, html, useMemo } from "./ui.js";

const marked = new Marked({ breaks: true, tokenizer: { html() {}, tag() {} } });
const TAGS = { paragraph: "p", blockquote: "blockquote", list_item: "li", strong: "strong", em: "em", del: "del" };
const ENTITIES = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'", nbsp: "\u00a0" };

const decoded = (text) => text.replace(/&(amp|lt|gt|quot|apos|nbsp);/g, (_, name) => ENTITIES[name]);
const inside = ({ tokens, text = "" }) => tokens?.map(draw) ?? decoded(text);
const cells = (tag, row) => html`<tr>${row.map((cell) => h(tag, null, inside(cell)))}</tr>`;

function draw(token) {
  switch (token.type) {
    case "br":
    case "hr":
      return h(token.type);
    case "heading":
      return html`<p><strong>${inside(token)}</strong></p>`;
    case "code":
      return html`<pre><code>${token.text}</code></pre>`;
    case "codespan":
      return html`<code>${token.text}</code>`;
    case "checkbox":
      return token.raw;
    case "list":
      return h(token.ordered ? "ol" : "ul", { start: token.ordered ? token.start : undefined }, token.items.map(draw));
    case "table":
      return html`<table><thead>${cells("th", token.header)}</thead><tbody>${token.rows.map((row) => cells("td", row))}</tbody></table>`;
    case "link":
      if (!/^(https?|mailto):/i.test(token.href)) return inside(token);
      return html`<a href=${token.href} title=${token.href} target="_blank" rel="noopener noreferrer">${inside(token)}</a>`;
    default: // An image gives its alt text.
      return TAGS[token.type] ? h(TAGS[token.type], null, inside(token)) : inside(token);
  }
}

export const Markdown = ({ text }) => useMemo(() => html`<div class="markdown" dir="auto">${marked.lexer(text).map(draw)}</div>`, [text]);
