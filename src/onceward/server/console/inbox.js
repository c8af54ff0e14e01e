// The inbox view: the items that wait for staff, and below them the list of effects.

import { Deliberate } from "./deliberate.js";
import { Messages } from "./messages.js";
import { Badge, Empty, Facts, Loaded, Problem, Proposal, Table, Time, asText, html, spaced, submitting, useAction, useLoaded, useRef, useState, useStored } from "./ui.js";

export function useInbox(api, hasSessions = true) {
  const load = async () => {
    const [items, sessions] = await Promise.all([
      api.get("v1/effects/inbox"),
      hasSessions ? api.get("v1/sessions", { handedOff: true, limit: 200 }) : { items: [] },
    ]);
    const all = [...items, ...sessions.items.map((session) => ({ kind: "session", id: session.id, session }))];
    return { all, count: all.length };
  };
  return useLoaded(load, [], 5000);
}

/** Return every item that this view has shown, in order of arrival, so that no item ever moves into another's place. */
function useItems({ all = [] } = {}) {
  const seen = useRef(new Map()).current;
  for (const entry of seen.values()) entry.isGone = true;
  for (const item of all) {
    // A saga can be partial again after a retry. That is a new decision, and gets a new card.
    const key = [item.kind, item.id, item.kind === "partial" && item.effect.revision].join(" ");
    seen.set(key, { item, isGone: false });
  }
  return [...seen];
}

/** A card for something that waits for staff, which shows the result once decided. Each of `choices` is a button's label, route and body. */
function Waiting({ api, item, isGone, choices, reload, children }) {
  const action = useAction();
  const [decided, setDecided] = useState();
  const { effect } = item;
  const post = (route, body) =>
    action.run(() => api.call("POST", `v1/effects/${item.id}/${route}`, body).then((reply) => setDecided(reply ?? {})).then(reload));
  const isOver = Boolean(decided || isGone);
  const state = decided?.state ?? (!isOver && effect?.state);
  const result = decided
    ? [decided.state ? `Now ${spaced(decided.state)}.` : "Dismissed.", decided.reviewerId && `Decided by ${decided.reviewerId}.`].filter(Boolean).join(" ")
    : isGone && !action.isBusy && "It has left the inbox. Look for it below.";
  return html`<article class="card ${isOver ? "over" : "asks"}">
    <header>
      <h3>${(effect ?? item.completion).tool}</h3>${state && html`<${Badge} of=${state} />`}
      <small>${effect && `for ${effect.userId ?? "a visitor"}, `}<${Time} at=${item.since} /></small>
    </header>
    ${children}
    <div class="row">
      ${choices.map(([words, ...what]) => html`<${Deliberate} disabled=${action.isBusy || isOver} onClick=${() => post(...what)}>${words}<//>`)}
      <small role="status">${result}</small>
    </div>
    <${Problem} error=${action.error ?? decided?.error} />
  </article>`;
}

/** What staff need to find an action in their backend. */
const Identity = ({ effect }) =>
  html`<${Facts} of=${{ ...effect.arguments, ...(effect.key && { "caller's key": effect.key }), ...(effect.ref && { ref: effect.ref }), "idempotency key": effect.idempotencyKey }} />`;

function HandedOver({ api, session, isGone, staff, reload }) {
  const path = `v1/sessions/${session.id}`;
  const talk = useLoaded(() => api.get(path), [path], !isGone && 3000);
  const action = useAction();
  const reply = (form, element) =>
    action.run(async () => {
      await api.call("POST", `${path}/post`, { author: staff, text: form.get("text") });
      element.reset();
      await talk.reload();
    });
  const release = () => action.run(() => api.call("POST", `${path}/release`).then(reload));
  return html`<article class="card">
    <header><h3>${session.userId ?? "A visitor"}</h3><small>session ${session.id}, <${Time} at=${session.usedAt} /></small></header>
    <div class="messages recent" tabindex="0" role="log" aria-label="Messages of ${session.id}">
      <div class="thread"><${Loaded} from=${talk}>${({ messages }) => html`<${Messages} messages=${messages} />`}<//></div>
    </div>
    <form class="composer" onSubmit=${submitting(reply)}>
      <input name="text" required aria-label="Reply" placeholder="Write a reply" autocomplete="off" />
      <button class="primary" disabled=${action.isBusy || isGone}>Reply</button>
      <${Deliberate} disabled=${action.isBusy || isGone} onClick=${release}>${isGone ? "Given back" : "Give back"}<//>
    </form>
    <${Problem} error=${action.error} />
  </article>`;
}

function Activity({ api, stamp }) {
  const [cursors, setCursors] = useState([]);
  const page = useLoaded(() => api.get("v1/effects", { cursor: cursors.at(-1), limit: 25 }), [cursors, stamp]);
  const row = (effect) => [
    html`<${Time} at=${effect.createdAt} />`,
    html`<code>${effect.tool || "(erased)"}</code>`,
    html`<${Badge} of=${effect.state} /> ${effect.conflict && html`<${Badge} of="conflict" />`}`,
    effect.userId ?? "–",
    Object.entries(effect.preview ?? {}).map(([name, value]) => `${name}: ${asText(value)}`).join(", "),
    [effect.reviewerId && `Reviewed by ${effect.reviewerId}`, effect.resolved && "Resolved by a person"].filter(Boolean).join(". "),
  ];
  return html`<${Loaded} from=${page}>
    ${({ items, next }) => html`
      ${items.length
        ? html`<${Table} label="Actions" head=${["When", "Tool", "Outcome", "User", "What", "Note"]} rows=${items.map(row)} />`
        : html`<${Empty}>No action has been proposed yet.<//>`}
      <div class="row">
        ${cursors.length > 0 && html`<button onClick=${() => setCursors(cursors.slice(0, -1))}>Newer</button>`}
        ${next && html`<button onClick=${() => setCursors([...cursors, next])}>Older</button>`}
      </div>`}
  <//>`;
}

export function Inbox({ api, inbox }) {
  const [typed, setStaff] = useStored("onceward staff", "staff");
  const own = useLoaded(() => api.get("v1/me"), []).data?.name;
  const staff = own ?? typed;
  const by = staff || null;
  const resolutions = ({ revision }) => [
    ["It succeeded", "resolve", { outcome: "succeeded", by, revision }],
    ["It failed", "resolve", { outcome: "failed", by, revision }],
  ];
  const verdicts = [
    ["Approve and run", "review", { reviewerId: staff, approve: true }],
    ["Decline", "review", { reviewerId: staff, approve: false }],
  ];
  const dismissal = [["Dismiss", "dismiss", { by }]];
  const cards = {
    unknown: ({ effect }, shared) => html`<${Waiting} choices=${resolutions(effect)} ...${shared}>
      <p>${effect.error?.message}</p>
      <small>Look it up in your backend, and record what you find.${effect.sagaId && " Its saga then goes on."}</small>
      <${Identity} effect=${effect} />
    <//>`,
    review: ({ effect }, shared) => html`<${Waiting} choices=${verdicts} ...${shared}>
      <${Proposal} preview=${effect.preview} given=${effect.arguments} />
      ${effect.warnings.map((warning) => html`<p class="warning">${warning}</p>`)}
    <//>`,
    partial: ({ effect }, shared) => html`<${Waiting} choices=${[["Retry", "retry", { by, revision: effect.revision }], ...resolutions(effect)]} ...${shared}>
      <p>${effect.summary}</p>
      <small>Remove the cause and retry. Or finish it or undo it by hand, and record which.</small>
    <//>`,
    conflict: ({ effect }, shared) => html`<${Waiting} choices=${dismissal} ...${shared}>
      <p>${effect.summary}</p>
      <small>Check in your backend that it happened once, and put right anything that relied on the other report.</small>
      <${Identity} effect=${effect} />
    <//>`,
    overdue: ({ effect }, shared) => html`<${Waiting} choices=${effect.state === "scheduled" ? [["Cancel it", "cancel", { by }]] : []} ...${shared}>
      <p>${effect.summary}</p>
      <small>It is due, and no worker has taken it. Start one that has this tool, in the version that was approved.</small>
    <//>`,
    unmatched: ({ completion }, shared) => html`<${Waiting} choices=${dismissal} ...${shared}>
      <p>A backend reported on an action that the ledger does not know.</p>
      <${Facts} of=${{ ref: completion.ref, reported: completion.outcomes }} />
    <//>`,
    session: ({ session }, shared) => html`<${HandedOver} session=${session} staff=${staff} ...${shared} />`,
  };
  const items = useItems(inbox.data);
  return html`<div class="page">
    <div class="heading">
      <h2>Waiting for you</h2>
      <label>Your name <input value=${staff} size="12" readonly=${Boolean(own)} onInput=${({ target }) => setStaff(target.value)} /></label>
    </div>
    <${Loaded} from=${inbox}>
      ${({ count }) => html`
        ${items.map(([key, { item, isGone }]) => cards[item.kind](item, { key, api, item, isGone, reload: inbox.reload }))}
        ${!count && html`<${Empty}>Nothing. Unknown and partial outcomes, conflicts, reviews and conversations that were handed over appear here.<//>`}`}
    <//>
    <h2>What ran</h2>
    <${Activity} api=${api} stamp=${inbox.data} />
  </div>`;
}
