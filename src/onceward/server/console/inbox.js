// The inbox view: the items that wait for staff, and below them the list of effects.

import { Deliberate } from "./deliberate.js";
import { Messages } from "./messages.js";
import { Badge, Empty, Facts, Loaded, Problem, Proposal, Table, Time, asText, html, spaced, submitting, useAction, useLoaded, useRef, useState, useStored } from "./ui.js";

export function useInbox(api, hasSessions = true) {
  const list = async (path, query) => (await api.get(path, { ...query, limit: 200 })).items;
  const load = async () => {
    const [unknown, reviews, sessions] = await Promise.all([
      list("v1/effects", { state: "unknown" }),
      list("v1/effects", { state: "awaiting_review" }),
      hasSessions ? list("v1/sessions", { handedOff: true }) : [],
    ]);
    return { unknown, reviews, sessions, count: unknown.length + reviews.length + sessions.length };
  };
  return useLoaded(load, [], 5000);
}

/** Return every item that this view has shown, in order of arrival, so that no item ever moves into another's place. */
function useItems({ unknown = [], reviews = [], sessions = [] } = {}) {
  const seen = useRef(new Map()).current;
  for (const item of seen.values()) item.isGone = true;
  for (const [kind, things] of Object.entries({ unknown, reviews, sessions })) {
    for (const thing of things) seen.set(`${kind} ${thing.id}`, { kind, thing, isGone: false });
  }
  return [...seen];
}

/** A card for an effect that waits for staff, which shows the result once decided. Each of `choices` is a button's label, route and body. */
function Waiting({ api, effect, isGone, choices, reload, children }) {
  const action = useAction();
  const [decided, setDecided] = useState();
  const post = (route, body) => action.run(() => api.call("POST", `v1/effects/${effect.id}/${route}`, body).then(setDecided).then(reload));
  const isOver = Boolean(decided || isGone);
  const result = decided
    ? [`Now ${spaced(decided.state)}.`, decided.reviewerId && `Decided by ${decided.reviewerId}.`].filter(Boolean).join(" ")
    : isGone && !action.isBusy && "It has left the inbox. Look for it below.";
  return html`<article class="card ${isOver ? "over" : "asks"}">
    <header>
      <h3>${effect.tool}</h3>${(decided || !isGone) && html`<${Badge} of=${(decided ?? effect).state} />`}
      <small>for ${effect.userId ?? "a visitor"}, <${Time} at=${effect.updatedAt} /></small>
    </header>
    ${children}
    <div class="row">
      ${choices.map(([words, ...what]) => html`<${Deliberate} disabled=${action.isBusy || isOver} onClick=${() => post(...what)}>${words}<//>`)}
      <small role="status">${result}</small>
    </div>
    <${Problem} error=${action.error ?? decided?.error} />
  </article>`;
}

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
  const [staff, setStaff] = useStored("onceward staff", "staff");
  const resolutions = [
    ["It succeeded", "resolve", { outcome: "succeeded", by: staff || null }],
    ["It failed", "resolve", { outcome: "failed", by: staff || null }],
  ];
  const verdicts = [
    ["Approve and run", "review", { reviewerId: staff, approve: true }],
    ["Decline", "review", { reviewerId: staff, approve: false }],
  ];
  const cards = {
    unknown: (effect, shared) => html`<${Waiting} effect=${effect} choices=${resolutions} ...${shared}>
      <p>${effect.error?.message}</p>
      <small>Look it up in your backend, and record what you find.</small>
      <${Facts} of=${{ ...effect.arguments, ...(effect.key && { "caller's key": effect.key }), "idempotency key": effect.idempotencyKey }} />
    <//>`,
    reviews: (effect, shared) => html`<${Waiting} effect=${effect} choices=${verdicts} ...${shared}>
      <${Proposal} preview=${effect.preview} given=${effect.arguments} />
      ${effect.warnings.map((warning) => html`<p class="warning">${warning}</p>`)}
    <//>`,
    sessions: (session, shared) => html`<${HandedOver} session=${session} staff=${staff} ...${shared} />`,
  };
  const items = useItems(inbox.data);
  return html`<div class="page">
    <div class="heading">
      <h2>Waiting for you</h2>
      <label>Your name <input value=${staff} size="12" onInput=${({ target }) => setStaff(target.value)} /></label>
    </div>
    <${Loaded} from=${inbox}>
      ${({ count }) => html`
        ${items.map(([key, { kind, thing, isGone }]) => cards[kind](thing, { key, api, isGone, reload: inbox.reload }))}
        ${!count && html`<${Empty}>Nothing. Unknown outcomes, reviews and conversations that were handed over appear here.<//>`}`}
    <//>
    <h2>What ran</h2>
    <${Activity} api=${api} stamp=${inbox.data} />
  </div>`;
}
