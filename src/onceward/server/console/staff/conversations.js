// Every conversation, with a search, and each one at its own URL.

import { useSession } from "../chat/session.js";
import { html } from "../shared/ui.js";
import { Time } from "../shared/values.js";
import { Replying, StaffTranscript } from "./hand_off.js";
import { Empty, Field, Filters, Paged, Table, customer, periodOf } from "./parts.js";
import { Timeline, useTimeline } from "./timeline.js";

export function ReadOnlyConversation({ api, id, home }) {
  const session = useSession(api, id);
  return html`<section class="chat" aria-label="Conversation">
    <header class="bar"><h2>Conversation</h2><a href="${home}conversations/${id}">Open with its timeline</a></header>
    <${StaffTranscript} session=${session} />
  </section>`;
}

function OneConversation({ api, id, app, staff, inbox, home }) {
  const session = useSession(api, id);
  const timeline = useTimeline(session);
  const summary = timeline.data?.session;
  return html`<div class="split">
    <section class="chat" aria-label="Conversation">
      <header class="bar">
        <h2>${summary ? customer(summary.userId) : "Conversation"}</h2>
        ${summary && html`<small>Began <${Time} at=${summary.createdAt} /></small>`}
      </header>
      <${StaffTranscript} session=${session} />
      <${Replying} ...${{ api, app, staff, session }} item=${inbox.items.get(`hand_off/${id}`)} />
    </section>
    <${Timeline} timeline=${timeline} home=${home} />
  </div>`;
}

function List({ api, home, query }) {
  const load = (cursor) => api.get("v1/sessions", { q: query.q, userId: query.user, bound: query.bound, ...periodOf(query), cursor });
  const row = (session) => [
    session.id,
    html`<a href="${home}conversations/${session.id}">${session.firstWords ?? "No message yet"}</a> ${session.handedOff && html`<span class="badge busy">with staff</span>`}`,
    customer(session.userId),
    html`<${Time} at=${session.createdAt} />`,
    html`<${Time} at=${session.usedAt} />`,
  ];
  return html`<div class="page">
    <h2>Conversations</h2>
    <${Filters} path="${home}conversations" query=${query}>
      <${Field} label="Words that were said" type="search" name="q" defaultValue=${query.q} />
      <${Field} label="Customer's id" name="user" defaultValue=${query.user} />
      <${Field} label="Bound value" name="bound" defaultValue=${query.bound} />
    <//>
    <${Paged} load=${load}>
      ${({ items, isComplete }) => html`
        ${items.length
          ? html`<${Table} label="Conversations" head=${["First words", "Customer", "Began", "Last used"]} rows=${items.map(row)} />`
          : html`<${Empty}>${Object.keys(query).length ? "No conversation matches." : "There is no conversation yet."}<//>`}
        ${!isComplete && html`<p class="warning">Some conversations have yet to be indexed, so there may be more.</p>`}`}
    <//>
  </div>`;
}

export const Conversations = ({ parts: [id], ...shared }) =>
  id ? html`<${OneConversation} key=${id} id=${id} ...${shared} />` : html`<${List} key=${location.hash} ...${shared} />`;
