// Every action, with filters and the export, and each one at its own URL.

import { withQuery } from "../shared/api.js";
import { html } from "../shared/ui.js";
import { Time, inBrief } from "../shared/values.js";
import { useWords } from "../shared/words.js";
import { ReadOnlyConversation } from "./conversations.js";
import { Request, Result, State, Trail, useEffectRecord } from "./effect.js";
import { asItem } from "./inbox_stream.js";
import { Empty, Field, Filters, Loaded, Paged, Table, customer, periodOf } from "./parts.js";

const SETTLED = ["succeeded", "failed", "declined", "expired", "cancelled"];
const STATES = ["proposed", "awaiting_review", "scheduled", "started", "pending", "unknown", "partial", ...SETTLED];

function OneAction({ api, id, app, inbox, home }) {
  const words = useWords();
  const record = useEffectRecord(api, id);
  if (!record.data) return html`<div class="page"><${Loaded} from=${record} /></div>`;
  const { effect, trail } = record.data;
  const item = [...inbox.items.values()].find((each) => each.id === id) ?? asItem(effect);
  return html`<div class="pair alone">
    <div class="scrolls" tabindex="0">
      <article class="card">
        <header><h2>${words.title(effect.tool) || "An erased action"}</h2><${State} effect=${effect} /></header>
        <${Request} ...${{ effect, home }} />
        <${Result} ...${{ effect, home }} />
        <${Trail} trail=${trail} />
        <div class="row">${item && html`<a class="button" href="${home}inbox/${item.kind}/${id}">Open in the inbox</a>`}</div>
        <${Loaded} from=${record}>${() => null}<//>
      </article>
    </div>
    ${app && effect.sessionId && html`<${ReadOnlyConversation} id=${effect.sessionId} ...${{ api, home }} />`}
  </div>`;
}

function List({ api, app, home, query }) {
  const words = useWords();
  const period = periodOf(query);
  const load = (cursor) => api.get("v1/effects", { state: query.state, userId: query.user, tool: query.tool, ...period, cursor });
  // Of the settled states, only a failure can still change.
  const refresh = (effect) => (SETTLED.includes(effect.state) && effect.state !== "failed" ? effect : api.get(`v1/effects/${effect.id}`));
  const row = (effect) => [
    effect.id,
    html`<a href="${home}actions/${effect.id}">${words.title(effect.tool) || "An erased action"}</a>${effect.sagaId && html` <small>a step</small>`}
      <div class="about">${inBrief(effect.preview)}</div>`,
    html`<${State} effect=${effect} />
      <div><small>${[effect.reviewerId && `Reviewed by ${effect.reviewerId}`, effect.resolved && "Resolved by staff"].filter(Boolean).join(". ")}</small></div>`,
    effect.createdAt && customer(effect.userId),
    html`<${Time} at=${effect.createdAt} />`,
  ];
  const exported = (format, name) => html`<a class="button" download href=${api.base + withQuery("v1/audit", { format, ...period })}>${name}</a>`;
  return html`<div class="page">
    <div class="heading">
      <h2>Actions</h2>
      <div class="row"><small>Export the audit trail${(period.since || period.until) && " of these days"}</small>${exported("csv", "CSV")}${exported("jsonl", "JSON Lines")}</div>
    </div>
    <${Filters} path="${home}actions" query=${query}>
      <label class="field"><span>State</span>
        <select name="state">
          <option value="">Any</option>
          ${STATES.map((state) => html`<option value=${state} defaultSelected=${state === query.state}>${state.replace("_", " ")}</option>`)}
        </select>
      </label>
      <${Field} label="Tool" name="tool" list="tools" defaultValue=${query.tool} />
      <datalist id="tools">${app?.tools.filter((tool) => tool.effect !== "read-only").map((tool) => html`<option value=${tool.name} />`)}</datalist>
      <${Field} label="Customer's id" name="user" defaultValue=${query.user} />
    <//>
    <${Paged} ...${{ load, refresh }}>
      ${({ items }) =>
        items.length
          ? html`<${Table} label="Actions" head=${["Action", "State", "Customer", "Proposed"]} rows=${items.map(row)} />`
          : html`<${Empty}>${Object.keys(query).length ? "No action matches." : "No action has been proposed yet."}<//>`}
    <//>
  </div>`;
}

export const Actions = ({ parts: [id], ...shared }) =>
  id ? html`<${OneAction} key=${id} id=${id} ...${shared} />` : html`<${List} key=${location.hash} ...${shared} />`;
