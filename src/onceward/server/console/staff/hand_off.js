// A conversation as staff see it. While it is handed off, they can reply and give it back.

import { Composer } from "../chat/composer.js";
import { useSession } from "../chat/session.js";
import { Connection, Transcript } from "../chat/transcript.js";
import { Deliberate } from "../shared/deliberate.js";
import { html, useAction } from "../shared/ui.js";
import { Owner, assign } from "./owner.js";
import { Empty, Problem, customer } from "./parts.js";

export const StaffTranscript = ({ session }) =>
  html`<div class="stage">
    <${Transcript} session=${session}><${Empty}>This conversation has expired, or has been deleted.<//><//>
    <${Connection} error=${session.error} />
  </div>`;

/** `item` is the conversation's item in the inbox, if it has one. */
export function Replying({ api, app, staff, session, item }) {
  const releasing = useAction();
  const isColleagues = item?.owner && item.owner !== staff.name;
  async function reply(text, _, requestId) {
    if (isColleagues) throw new Error(`${item.owner} has this conversation. Take it over to reply.`);
    if (item && !item.owner) await assign(api, item, staff.name);
    await api.call("POST", `${session.path}/post`, { author: staff.name, text }, { "idempotency-key": requestId });
  }
  const release = () => releasing.run(() => api.call("POST", `${session.path}/release`));
  if (!session.conversation.isHandedOff) return null;
  return html`<div class="handling">
      ${item && html`<${Owner} ...${{ api, item, staff }} canTake=${staff.canReply} />`}
      ${staff.canReply && html`<${Deliberate} disabled=${releasing.isBusy || isColleagues || !session.isLive} onClick=${release}>Give back to the assistant<//>`}
      <${Problem} error=${releasing.error} />
    </div>
    ${staff.canReply &&
    html`<${Composer} name="reply ${api.base} ${staff.rename ? "" : staff.name} ${session.id}" limits=${{ ...app, maxFiles: 0 }} label="Reply"
      placeholder="Write a reply" action="Send" onSend=${reply} />`}`;
}

export function HandOff({ id, item, api, app, staff, home }) {
  const session = useSession(api, id);
  return html`<section class="chat" aria-label="Conversation">
    <header class="bar">
      <h2>${item ? customer(item.session.userId) : "Conversation"}</h2>
      <a href="${home}conversations/${id}">Open with its timeline</a>
    </header>
    <${StaffTranscript} session=${session} />
    <${Replying} ...${{ api, app, staff, session, item }} />
  </section>`;
}
