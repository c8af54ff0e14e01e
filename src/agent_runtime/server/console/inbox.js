// What waits for a person, and below it all that has run.

import { Messages } from "./messages.js";
import { Badge, Empty, Facts, Loaded, Problem, Table, Time, asText, html, submitting, useAction, useLoaded, useState, useStored } from "./ui.js";

export function useInbox(api) {
  const list = async (path, query) => (await api.get(path, { ...query, limit: 200 })).items;
  const load = async () => {
    const [unknown, reviews, sessions] = await Promise.all([
      list("v1/effects", { state: "unknown" }),
      list("v1/effects", { state: "awaiting_review" }),
      list("v1/sessions", { handedOff: true }),
    ]);
    return { unknown, reviews, sessions, count: unknown.length + reviews.length + sessions.length };
  };
  return useLoaded(load, [], 5000);
}

/** Each of `choices` is a button's words, and the route and body that it posts. */
function Waiting({ api, effect, choices, reload, children }) {
  const action = useAction();
  const post = (route, body) => action.run(() => api.call("POST", `v1/effects/${effect.id}/${route}`, body).then(reload));
  return html`<article class="card asks">
    <header>
      <h3>${effect.tool}</h3><${Badge} of=${effect.state} />
      <small>for ${effect.userId ?? "a visitor"}, <${Time} at=${effect.updatedAt} /></small>
    </header>
    ${children}
    <div class="row">
      ${choices.map(([words, ...what]) => html`<button disabled=${action.isBusy} onClick=${() => post(...what)}>${words}</button>`)}
    </div>
    <${Problem} error=${action.error} />
  </article>`;
}

function HandedOver({ api, session, staff, reload }) {
  const path = `v1/sessions/${session.id}`;
  const talk = useLoaded(() => api.get(path), [path], 3000);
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
      <button class="primary" disabled=${action.isBusy}>Reply</button>
      <button type="button" disabled=${action.isBusy} onClick=${release}>Give back</button>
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
  const common = { api, reload: inbox.reload };
  const resolutions = [
    ["It succeeded", "resolve", { outcome: "succeeded" }],
    ["It failed", "resolve", { outcome: "failed" }],
  ];
  const verdicts = [
    ["Approve and run", "review", { reviewerId: staff, approve: true }],
    ["Decline", "review", { reviewerId: staff, approve: false }],
  ];
  return html`<div class="page">
    <div class="heading">
      <h2>Waiting for you</h2>
      <label>Your name <input value=${staff} size="12" onInput=${({ target }) => setStaff(target.value)} /></label>
    </div>
    <${Loaded} from=${inbox}>
      ${({ unknown, reviews, sessions, count }) => html`
        ${!count && html`<${Empty}>Nothing. Unknown outcomes, reviews and conversations that were handed over appear here.<//>`}
        ${unknown.map(
          (effect) => html`<${Waiting} key=${effect.id} effect=${effect} choices=${resolutions} ...${common}>
            <p>${effect.error?.message}</p>
            <small>Look it up in your backend, and record what you find.</small>
            <${Facts} of=${{ ...effect.arguments, "idempotency key": effect.idempotencyKey }} />
          <//>`,
        )}
        ${reviews.map((effect) => html`<${Waiting} key=${effect.id} effect=${effect} choices=${verdicts} ...${common}><${Facts} of=${effect.preview} /><//>`)}
        ${sessions.map((session) => html`<${HandedOver} key=${session.id} session=${session} staff=${staff} ...${common} />`)}`}
    <//>
    <h2>What ran</h2>
    <${Activity} api=${api} stamp=${inbox.data} />
  </div>`;
}
