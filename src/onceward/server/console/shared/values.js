// Shows data, times and states.

import { html } from "./ui.js";
import { asText, useWords } from "./words.js";

const TONES = {
  good: ["succeeded", "running", "read-only"],
  busy: ["started", "pending", "scheduled", "starting"],
  warn: ["proposed", "awaiting_review", "unknown", "side-effect", "WARNING"],
  bad: ["failed", "failing", "error", "invalid", "blocked", "destructive", "conflict", "partial", "ERROR", "CRITICAL"],
};

export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "plain";
export const Badge = ({ of, children }) => html`<span class="badge ${toneOf(of)}">${children ?? of.replaceAll("_", " ")}</span>`;
export const Time = ({ at, style }) => at && html`<time datetime=${new Date(at).toISOString()}>${useWords().time(at, style)}</time>`;

export function Value({ of }) {
  const words = useWords();
  if (Array.isArray(of)) return of.length ? html`<ul class="values">${of.map((item) => html`<li><${Value} of=${item} /></li>`)}</ul>` : "–";
  if (of && typeof of === "object") return html`<${Facts} of=${of} />`;
  return typeof of === "boolean" ? words.say(of ? "yes" : "no") : html`<bdi>${of == null || of === "" ? "–" : asText(of)}</bdi>`;
}

const Pairs = ({ of }) => of.length > 0 && html`<dl class="facts">${of.map(([label, value]) => html`<dt>${label}</dt><dd>${value}</dd>`)}</dl>`;
/** Show labels beside anything that can be drawn. An entry with no value is left out. */
export const Details = ({ of }) => html`<${Pairs} of=${Object.entries(of).filter(([, value]) => value)} />`;

export function Facts({ of }) {
  const words = useWords();
  return html`<${Pairs} of=${Object.entries(of ?? {}).map(([name, value]) => [words.label(name), html`<${Value} of=${value} />`])} />`;
}

/** Return a value without what differs between two spellings of it: its case, and the form of a time. */
const gist = (value) => asText(value).replace(/^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(:00)?/, "$1 $2").toLowerCase();

/** Show an action's preview, and then each argument that the preview leaves out. */
export function Proposal({ tool, preview, given }) {
  const words = useWords();
  const label = (name) => words.label(name, words.tools.get(tool)?.inputSchema.properties?.[name]);
  const isPreviewed = (name) => Object.hasOwn(preview ?? {}, name);
  const more = Object.entries(given ?? {})
    .filter(([name, value]) => !(isPreviewed(name) && ["", gist(preview[name])].includes(gist(value))))
    .map(([name, value]) => [isPreviewed(name) ? words.say("asSent", { name: label(name) }) : label(name), value]);
  const previewed = Object.entries(preview ?? {}).map(([name, value]) => [label(name), value]);
  return html`<${Pairs} of=${[...previewed, ...more].map(([name, value]) => [name, html`<${Value} of=${value} />`])} />`;
}

/** Return the values of a preview on one line, which tells two actions of one tool apart. */
export const inBrief = (preview) => Object.values(preview ?? {}).filter((value) => value !== "" && typeof value !== "object").join(", ");
