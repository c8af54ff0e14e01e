// Draws a conversation, for its user or for staff.

import { parseExactly } from "../shared/api.js";
import { noteScroll } from "../shared/deliberate.js";
import { Markdown } from "../shared/markdown.js";
import { html, useFollowsEnd } from "../shared/ui.js";
import { Value } from "../shared/values.js";
import { useWords, withoutReference } from "../shared/words.js";
import { ActionCard, EarlierAction } from "./action.js";
import { QuestionCard, questionText } from "./question.js";

function parsed(text) {
  try {
    return parseExactly(text.replace(/^Chosen: .*\n/, ""));
  } catch {
    return text;
  }
}

/** `unsent` is the part of `content` that the runtime wrote, which names tools and is never Markdown. */
function Message({ role, content, unsent, author, attachments = [], isStandIn }) {
  const words = useWords();
  const reply = unsent ? content.replace(unsent, "").trim() : content;
  return html`<div class="message ${role}">
    ${author ? html`<b>${author}</b>` : html`<span class="unseen">${words.say(role === "user" ? "you" : "assistant")}: </span>`}
    ${role === "assistant" ? html`<${Markdown} text=${words.text(withoutReference(reply))} />` : html`<p dir="auto">${content}</p>`}
    ${unsent?.split("\n").map((line) => html`<p dir="auto">${words.sentence(line)}</p>`)}
    ${attachments.map((file) => html`<span class="badge plain">${file.name}</span> `)}
    ${isStandIn && html`<span class="badge plain">${words.say("notSent")}</span>`}
  </div>`;
}

/** A tool's result is drawn only if no reply puts it into words. */
function Result({ entry, session }) {
  const words = useWords();
  const { hasReply, hasError } = session.conversation.turn(entry.requestId);
  if (hasReply || (hasError && entry.state !== "succeeded") || session.conversation.running.has(entry.requestId)) return null;
  if (entry.state !== "succeeded") return html`<p class="problem">${words.sentence(entry.content)}</p>`;
  const value = parsed(entry.content);
  return value !== null && html`<section class="card result"><h3>${words.title(entry.tool)}</h3><div><${Value} of=${value} /></div></section>`;
}

function Entry({ entry, next, session, onReword }) {
  const words = useWords();
  switch (entry.kind) {
    case "message":
      return html`<${Message} ...${entry} />`;
    case "result":
      return html`<${Result} ...${{ entry, session }} />`;
    case "note":
      return html`<p class="note">${words.say(entry.key)}</p>`;
    case "error":
      return html`<p class=${entry.error.code === "SESSION_TURN_TIMEOUT" ? "note" : "problem"}>${words.error(entry.error)}</p>`;
    case "action":
      return html`<${entry.earlier && !entry.effect ? EarlierAction : ActionCard} action=${entry} ...${{ session, onReword }} />`;
    default:
      if (onReword && session.conversation.question?.id === entry.question.id) return html`<${QuestionCard} question=${entry.question} session=${session} />`;
      // A form that was filled in or cancelled leaves no message behind, and then its question would dangle.
      if (next?.role !== "user" && session.conversation.question?.id !== entry.question.id) return null;
      return html`<div class="message assistant"><p>${questionText(words, entry.question)}</p></div>`;
  }
}

/** Without `onReword` nothing can be answered, which is how staff see it. The children are shown while it is empty. */
export function Transcript({ session, onReword, children }) {
  const words = useWords();
  const log = useFollowsEnd(noteScroll);
  const { conversation, isLoaded, isBusy } = session;
  const { entries, running, provisional } = conversation;
  const unstored = [...running].filter(([requestId, text]) => text && !conversation.turn(requestId).isStored);
  return html`<div class="messages" ref=${log} role="log" aria-label=${words.say("messages")} aria-busy=${!isLoaded || isBusy} tabindex="0">
    ${isLoaded && [
      !entries.length && !isBusy && children,
      entries.map((entry, n) => html`<${Entry} key=${entry.number} next=${entries[n + 1]} ...${{ entry, session, onReword }} />`),
      unstored.map(([requestId, text]) => html`<${Message} key=${requestId} role="user" content=${text} />`),
      provisional.text && html`<${Message} role="assistant" content=${provisional.text} />`,
      isBusy && !provisional.text && html`<p class="doing">${provisional.filler ?? words.say("working")}</p>`,
    ]}
  </div>`;
}

/** Says that what is shown may be out of date, and why. */
export function Connection({ error }) {
  const words = useWords();
  return html`<div class="banner" role="status">
    ${error && html`<p>${error.status && error.status < 500 ? words.error(error) : words.say("reconnecting")}</p>`}
  </div>`;
}
