// The hooks and small components that the views share.

import { h } from "preact";
import { useEffect, useRef, useState } from "./vendor/hooks.js";
import htm from "./vendor/htm.js";

export { useEffect, useRef, useState };
export const html = htm.bind(h);

/** Call `load` on mount, when `keys` change, on `reload`, and every `every` milliseconds while the page is visible. */
export function useLoaded(load, keys, every) {
  const [state, setState] = useState({});
  const latest = useRef(0);
  const reload = async () => {
    const mine = ++latest.current;
    const next = await load().then((data) => ({ data, error: null }), (error) => ({ error }));
    if (mine === latest.current) setState((before) => ({ ...before, ...next }));
  };
  useEffect(() => {
    reload();
    const timer = every && setInterval(() => document.hidden || reload(), every);
    return () => clearInterval(timer);
  }, [...keys, every]);
  return { ...state, reload };
}

/** Run one action at a time, so that a second click does nothing. */
export function useAction() {
  const [state, setState] = useState({});
  const isRunning = useRef(false);
  const run = async (work) => {
    if (isRunning.current) return;
    isRunning.current = true;
    setState({ isBusy: true });
    setState(await work().then(() => ({}), (error) => ({ error })));
    isRunning.current = false;
  };
  return { ...state, run };
}

export function useStored(name, initial) {
  const [value, setValue] = useState(() => localStorage.getItem(name) ?? initial);
  useEffect(() => localStorage.setItem(name, value), [value]);
  return [value, setValue];
}

export const submitting = (handle) => (event) => {
  event.preventDefault();
  handle(new FormData(event.target), event.target);
};

export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
export const spaced = (name) => name.replaceAll("_", " ");

const TONES = {
  good: "succeeded running completed read-only",
  warn: "unknown awaiting_review scheduled pending side-effect starting started proposed WARNING review",
  bad: "failed failing error invalid blocked destructive conflict partial ERROR",
};

export function Badge({ of }) {
  const tone = Object.keys(TONES).find((name) => TONES[name].split(" ").includes(of));
  return html`<span class="badge ${tone}">${spaced(of)}</span>`;
}

export const Problem = ({ error }) => error && html`<p class="problem" role="alert">${error.message}</p>`;
export const Empty = ({ children }) => html`<p class="empty">${children}</p>`;
export const Json = ({ value }) =>
  html`<pre>${typeof value === "string" ? value : JSON.stringify(value, null, 2)}</pre>`;

export const Time = ({ at }) =>
  at && html`<time datetime=${at}>${new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })}</time>`;

export const Facts = ({ of }) =>
  html`<dl class="facts">
    ${Object.entries(of ?? {}).map(
      ([name, value]) => html`<dt>${spaced(name)}</dt>
        <dd>${Array.isArray(value) ? value.map((item) => html`<div>${asText(item)}</div>`) : asText(value)}</dd>`,
    )}
  </dl>`;

/** Show an action's preview, and then each argument that the preview leaves out. */
export function Proposal({ preview, given }) {
  const isShown = (name, value) => Object.hasOwn(preview, name) && ["", asText(preview[name])].includes(asText(value));
  const label = (name) => (Object.hasOwn(preview, name) ? `${name}, as it will be sent` : name);
  const more = Object.entries(given).filter(([name, value]) => !isShown(name, value));
  return html`<${Facts} of=${{ ...preview, ...Object.fromEntries(more.map(([name, value]) => [label(name), value])) }} />`;
}

/** Show the state of a `useLoaded` hook. The child is a function that renders the loaded data. */
export const Loaded = ({ from, children }) =>
  html`<${Problem} error=${from.error} />
    ${from.data ? children(from.data) : !from.error && html`<${Empty}>Loading…<//>`}`;

export const Table = ({ label, head, rows }) =>
  html`<div class="table" tabindex="0" role="region" aria-label=${label}>
    <table>
      <thead><tr>${head.map((name) => html`<th>${name}</th>`)}</tr></thead>
      <tbody>${rows.map((cells) => html`<tr>${cells.map((cell) => html`<td>${cell}</td>`)}</tr>`)}</tbody>
    </table>
  </div>`;

export const LogLine = ({ entry }) =>
  html`<div class="log">
    <time>${new Date(entry.timestamp).toLocaleTimeString()}</time>
    <${Badge} of=${entry.level} /> <b>${entry.logger}</b> <span>${entry.message}</span>
  </div>`;
