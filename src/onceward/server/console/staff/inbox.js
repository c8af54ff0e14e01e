// The inbox: what waits for a person, oldest first, and the chosen item beside its conversation.

import { Connection } from "../chat/transcript.js";
import { html, useRedraw, useRef, useState } from "../shared/ui.js";
import { Badge, inBrief } from "../shared/values.js";
import { useWords } from "../shared/words.js";
import { ReadOnlyConversation } from "./conversations.js";
import { Decision } from "./decision.js";
import { HandOff } from "./hand_off.js";
import { KINDS, idOf } from "./inbox_stream.js";
import { Age, Empty, Field, customer } from "./parts.js";

const ROWS_AT_FIRST = 50;
const TONE_AS = { review: "awaiting_review", unmatched: "conflict", overdue: "unknown", hand_off: "pending" };

export const KindBadge = ({ kind }) => html`<${Badge} of=${TONE_AS[kind] ?? kind}>${KINDS[kind]}<//>`;

/** Return what an item is, in a few words, and whom it concerns. */
export function describe({ effect, session, completion }, words) {
  if (session) return [session.firstWords ?? "A conversation", customer(session.userId)];
  if (completion) return [`${words.title(completion.tool)}: ${completion.ref}`, ""];
  return [[words.title(effect.tool), inBrief(effect.preview)].filter(Boolean).join(": "), customer(effect.userId)];
}

/** Return every item that this view has shown. One that has gone keeps its place, and new ones go to the end, so nothing moves. */
function useSteadyRows(inbox) {
  const rows = useRef(new Map()).current;
  for (const row of rows.values()) row.isGone = true;
  for (const item of inbox.oldestFirst) rows.set(idOf(item), { item, isGone: false });
  return rows;
}

function Row({ item, isGone, href, isChosen }) {
  const [what, whose] = describe(item, useWords());
  return html`<li>
    <a class=${isGone ? "gone" : undefined} href=${href} aria-current=${isChosen ? "true" : undefined}>
      <span>${isGone ? html`<${Badge} of="settled">Dealt with<//>` : html`<${KindBadge} kind=${item.kind} />`}<small><${Age} since=${item.since} /></small></span>
      <span><b>${what}</b></span>
      <span><small>${whose}</small><small>${item.owner && `With ${item.owner}`}</small></span>
    </a>
  </li>`;
}

function Chosen({ kind, id, row, ...shared }) {
  const { api, app, home } = shared;
  if (kind === "hand_off") return html`<div class="pane"><${HandOff} id=${id} item=${row && !row.isGone ? row.item : null} ...${shared} /></div>`;
  if (kind === "unmatched" && !row) return html`<${Empty}>This report has been dealt with.<//>`;
  const beside = (effect) => app && effect?.sessionId && html`<${ReadOnlyConversation} id=${effect.sessionId} ...${{ api, home }} />`;
  return html`<${Decision} ...${{ kind, id, row, beside }} ...${shared} />`;
}

export function Inbox({ parts: [kind, id], ...shared }) {
  const { inbox, staff, home } = shared;
  const [only, setOnly] = useState("");
  const [most, setMost] = useState(ROWS_AT_FIRST);
  const [rows, redraw] = [useSteadyRows(inbox), useRedraw()];
  const chosen = id && kind in KINDS && idOf({ kind, id });
  const matching = [...rows].filter(([, { item }]) => !only || item.kind === only || (only === "mine" && item.owner === staff.name));
  const gone = [...rows].filter(([key, row]) => row.isGone && key !== chosen);
  const { counts, total } = inbox;
  const clear = () => {
    for (const [key] of gone) rows.delete(key);
    redraw();
  };
  return html`<div class="inbox ${chosen ? "has-chosen" : ""}">
    <section class="queue" aria-label="Waiting">
      <div class="bar">
        <label class="field"><span>Show</span>
          <select onChange=${({ target }) => setOnly(target.value)}>
            <option value="">All (${total.toLocaleString()})</option>
            <option value="mine">Mine</option>
            ${Object.entries(KINDS).map(([each, name]) => html`<option value=${each}>${name} (${(counts[each] ?? 0).toLocaleString()})</option>`)}
          </select>
        </label>
        ${staff.rename && html`<${Field} label="Your name" value=${staff.typed} onInput=${({ target }) => staff.rename(target.value)} />`}
      </div>
      <div class="rows">
        <ul>${matching.slice(0, most).map(([key, row]) => html`<${Row} key=${key} ...${row} href="${home}inbox/${key}" isChosen=${key === chosen} />`)}</ul>
        <footer>
          ${matching.length > most && html`<button onClick=${() => setMost(most + 2 * ROWS_AT_FIRST)}>Show more</button>`}
          ${gone.length > 0 && html`<button class="quiet" onClick=${clear}>Hide what is dealt with</button>`}
          ${total > inbox.items.size && html`<small>These are the oldest of each kind. The rest follow as these are dealt with.</small>`}
          ${!inbox.isLoaded ? html`<${Empty}>Loading…<//>` : !total && html`<${Empty}>Nothing is waiting.<//>`}
        </footer>
      </div>
    </section>
    <div class="chosen">
      ${chosen && inbox.isLoaded
        ? html`<a class="back" href="${home}inbox">← Inbox</a><${Chosen} key=${chosen} row=${rows.get(chosen)} ...${{ kind, id }} ...${shared} />`
        : html`<${Empty}>Reviews, unknown and partial outcomes, conflicts and hand-offs wait here. Choose one to see it beside its conversation.<//>`}
    </div>
    <${Connection} error=${inbox.error} />
  </div>`;
}
