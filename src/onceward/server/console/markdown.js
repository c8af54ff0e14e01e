// Renders a model's Markdown. HTML is shown as text, and an image as its alt text.

import { html } from "./ui.js";
import { Marked } from "./vendor/marked.js";
import DOMPurify from "./vendor/purify.js";

const marked = new Marked({
  breaks: true,
  tokenizer: { html() {}, tag() {} },
  renderer: {
    image({ tokens }) {
      return this.parser.parseInline(tokens);
    },
  },
});

const ALLOWED = {
  ALLOWED_TAGS: "p br hr em strong del code pre blockquote ul ol li a h1 h2 h3 h4 h5 h6 table thead tbody tr th td".split(" "),
  ALLOWED_ATTR: ["href", "start"],
  ALLOWED_URI_REGEXP: /^(?:https?:|mailto:|\d+$)/i,
};

DOMPurify.addHook("afterSanitizeAttributes", (node) => {
  if (node.href) Object.assign(node, { target: "_blank", rel: "noopener noreferrer", title: node.href });
});

export const Markdown = ({ text }) =>
  html`<div class="markdown" dangerouslySetInnerHTML=${{ __html: DOMPurify.sanitize(marked.parse(text), ALLOWED) }} />`;
