// A conversation's history.

import { parseExactly } from "./api.js";
import { Markdown } from "./markdown.js";
import { Badge, Json, html } from "./ui.js";

function parsed(text) {
  try {
    return parseExactly(text);
  } catch {
    return text;
  }
}

export function Message({ message, isLast }) {
  const { role, content, author, attachments = [] } = message;
  if (message.isEarlier) return html`<p class="call"><${Badge} of=${message.state} /> ${content}</p>`;
  if (role === "tool" && !content) return html`<p class="call"><code>${message.tool}</code> <${Badge} of=${message.state} /></p>`;
  if (role === "tool") {
    // A tool's result is expanded if no message follows to explain it.
    return html`<details class="call" open=${isLast}>
      <summary><code>${message.tool}</code> <${Badge} of=${message.state} /></summary>
      <${Json} value=${parsed(content)} />
    </details>`;
  }
  if (message.status === "error") return html`<p class="problem"><code>${message.code}</code> ${content}</p>`;
  return html`<div class="message ${role}">
    ${author ? html`<b>${author}</b>` : html`<span class="unseen">${role}:</span>`}
    ${role === "assistant" ? html`<${Markdown} text=${content} />` : html`<p>${content}</p>`}
    ${attachments.map((file) => html`<span class="badge">${file.name}</span> `)}
  </div>`;
}

export const Messages = ({ messages }) =>
  messages.map((message, position) => {
    const isLast = (messages[position + 1]?.role ?? "user") === "user";
    return html`<${Message} key=${position} message=${message} isLast=${isLast} />`;
  });
