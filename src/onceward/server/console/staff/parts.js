// The small parts that the console's views share.

import { html, submitting, useEffect, useLoaded, useRef, useState } from "../shared/ui.js";
import { Time } from "../shared/values.js";
import { useWords } from "../shared/words.js";

const REFRESH_MS = 3000;
const UNITS = [["d", 86_400_000], ["h", 3_600_000], ["min", 60_000]];

/** Put the server's refusal into words for staff: times are local, and an action is not called by its id. */
export const plainly = (message, words) =>
  message
    .replace(/\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)/g, (time) => words.time(time, "medium"))
    .replace(/^eff_\w+/, "This action")
    .replace(/(^|; )(body|query|path)\.[\w.]+: /g, "$1");

export const Problem = ({ error }) => error && html`<p class="problem" role="alert">${plainly(error.message, useWords())}</p>`;
export const Empty = ({ children }) => html`<p class="empty">${children}</p>`;
export const Json = ({ value }) => html`<pre>${typeof value === "string" ? value : JSON.stringify(value, null, 2)}</pre>`;
export const customer = (userId) => userId ?? "A visitor";

/** Show the state of a `useLoaded` hook. The child is a function that draws the loaded data. */
export const Loaded = ({ from, children }) =>
  html`${from.data ? children(from.data) : !from.error && html`<${Empty}>Loading…<//>`}<${Problem} error=${from.error} />`;

/** Says how long ago something began, and keeps that current. */
export function Age({ since }) {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), 30_000);
    return () => clearInterval(timer);
  }, []);
  const age = now - new Date(since);
  const [unit, length] = UNITS.find(([, each]) => age >= each) ?? [];
  return html`<time datetime=${since} title=${useWords().time(since)}>${unit ? `${Math.floor(age / length)} ${unit}` : "just now"}</time>`;
}

/** Each of `rows` is a key and its cells. On a narrow screen a row becomes a block, with a label for each cell. */
export const Table = ({ label, head, rows }) =>
  html`<table class="table" aria-label=${label}>
    <thead><tr>${head.map((name) => html`<th>${name}</th>`)}</tr></thead>
    <tbody>${rows.map(([key, ...cells]) => html`<tr key=${key}>${cells.map((cell, n) => html`<td data-label=${head[n]}><div>${cell}</div></td>`)}</tr>`)}</tbody>
  </table>`;

export const LogLine = ({ entry }) =>
  html`<div class="log ${entry.level}"><${Time} at=${entry.timestamp} style="medium" /> <b>${entry.level}</b> ${entry.logger} <span>${entry.message}</span></div>`;

export const Field = ({ label, ...input }) => html`<label class="field"><span>${label}</span><input maxlength="256" ...${input} /></label>`;

/** A form whose values go into the URL, so that a search can be shared and survives a reload. */
export function Filters({ path, query, children }) {
  const apply = (form) => (location.hash = `${path}?${new URLSearchParams([...form].filter(([, value]) => value.trim()).map(([name, value]) => [name, value.trim()]))}`);
  return html`<form class="filters" role="search" onSubmit=${submitting(apply)}>
    ${children}
    <${Field} label="From" type="date" name="from" defaultValue=${query.from} />
    <${Field} label="To" type="date" name="to" defaultValue=${query.to} />
    <button class="primary">Search</button>
  </form>`;
}

/** Return the API's period for the days that `Filters` gave, which are days in the browser's zone. */
export function periodOf({ from, to }) {
  const midnight = (day, later) => {
    const date = new Date(`${day}T00:00`);
    return isNaN(date) ? undefined : new Date(date.setDate(date.getDate() + later)).toISOString();
  };
  return { since: midnight(from, 0), until: midnight(to, 1) };
}

/**
 * One page of a list, whose rows are kept current without moving. New rows wait until they are asked for.
 * `refresh` gives the current form of a row that the page no longer has. Key this by its filters.
 */
export function Paged({ load, refresh = (row) => row, children }) {
  const [cursors, setCursors] = useState([]);
  const shown = useRef();
  const page = useLoaded(
    async () => {
      const [fresh, before] = [await load(cursors.at(-1)), shown.current];
      if (before?.cursors !== cursors || !before.items.length) return (shown.current = { ...fresh, cursors });
      const current = new Map(fresh.items.map((row) => [row.id, row]));
      const items = await Promise.all(before.items.map((row) => current.get(row.id) ?? refresh(row)));
      const hasNew = fresh.items.some((row) => !before.items.some((old) => old.id === row.id));
      return (shown.current = { ...before, items, hasNew });
    },
    [cursors],
    REFRESH_MS,
  );
  return html`<${Loaded} from=${page}>
    ${(data) => html`<div class="paged">
        ${data.hasNew && html`<button class="more-news" onClick=${() => setCursors([...cursors])}>Show what is new</button>`}
        ${children(data)}
      </div>
      <div class="row">
        ${cursors.length > 0 && html`<button onClick=${() => setCursors(cursors.slice(0, -1))}>Newer</button>`}
        ${data.next && html`<button onClick=${() => setCursors([...cursors, data.next])}>Older</button>`}
      </div>`}
  <//>`;
}
