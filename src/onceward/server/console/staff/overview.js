// How actions have ended in the last two weeks, and what has waited longest.

import { html, useLoaded } from "../shared/ui.js";
import { useWords } from "../shared/words.js";
import { KindBadge, describe } from "./inbox.js";
import { idOf } from "./inbox_stream.js";
import { Age, Empty, Loaded, Table } from "./parts.js";

const DAYS = 14;
/** Each part of a bar, from the bottom: its name, its colour's class, and the states that it counts. */
const OUTCOMES = [
  ["Succeeded", "good", ["succeeded"]],
  ["Failed", "bad", ["failed"]],
  ["Unknown or partial", "warn", ["unknown", "partial"]],
  ["Not finished", "busy", ["proposed", "awaiting_review", "scheduled", "started", "pending"]],
  ["Never ran", "plain", ["declined", "expired", "cancelled"]],
];

const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
const countOf = (day, states) => sum(states.map((state) => day[state] ?? 0));

/** Return the start of one of the chart's days, in the browser's zone. */
function midnight(position) {
  const date = new Date();
  return new Date(date.getFullYear(), date.getMonth(), date.getDate() - (DAYS - 1) + position);
}

function Chart({ days, home }) {
  const most = Math.max(1, ...days.map((day) => sum(Object.values(day))));
  const bar = (day, position) => {
    const date = midnight(position);
    const inUrl = date.toLocaleDateString("sv"); // Swedish writes dates as YYYY-MM-DD.
    const parts = OUTCOMES.map(([name, tone, states]) => [name, tone, countOf(day, states)]).filter(([, , count]) => count);
    const total = sum(Object.values(day));
    const said = `${date.toLocaleDateString([], { dateStyle: "medium" })}: ${parts.map(([name, , count]) => `${count} ${name.toLowerCase()}`).join(", ") || "no actions"}`;
    return html`<a href="${home}actions?from=${inUrl}&to=${inUrl}" title=${said} aria-label=${said}>
      <span class="stack" style=${{ height: `${(100 * total) / most}%` }} data-total=${total ? total.toLocaleString([], { notation: "compact" }) : ""}>
        ${parts.map(([, tone, count]) => html`<span class=${tone} style=${{ flexGrow: count }}></span>`)}
      </span>
      <small>${date.getDate()}</small>
    </a>`;
  };
  return html`<dl class="totals">
      ${OUTCOMES.map(([name, tone, states]) => html`<div class="card ${tone}"><dt>${name}</dt><dd>${sum(days.map((day) => countOf(day, states))).toLocaleString()}</dd></div>`)}
    </dl>
    <div class="card"><div class="chart">${days.map(bar)}</div></div>`;
}

export function Overview({ api, inbox, home }) {
  const words = useWords();
  const counts = useLoaded(() => api.get("v1/effects/counts", { since: midnight(0).toISOString(), days: DAYS }), [], 10_000);
  const row = (item) => {
    const [what, whose] = describe(item, words);
    return [idOf(item), html`<a href="${home}inbox/${idOf(item)}">${what}</a>`, html`<${KindBadge} kind=${item.kind} />`, whose, html`<${Age} since=${item.since} />`, item.owner];
  };
  return html`<div class="page">
    <h2>Actions of the last ${DAYS} days, by how they stand now</h2>
    <${Loaded} from=${counts}>${(days) => html`<${Chart} ...${{ days, home }} />`}<//>
    <h2>Waiting longest</h2>
    ${inbox.total
      ? html`<${Table} label="Waiting longest" head=${["What", "Why", "Customer", "Waiting", "Owner"]} rows=${inbox.oldestFirst.slice(0, 5).map(row)} />`
      : html`<${Empty}>${inbox.isLoaded ? "Nothing is waiting." : "Loading…"}<//>`}
  </div>`;
}
