// Shows each turn as a waterfall of its steps.

import { Badge, Empty, Json, LogLine, html } from "./ui.js";

const TIMED = ["orchestrator", "agent", "model", "code", "tool"];
const duration = (ms) => (ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(1)} s`);
const tokensOf = ({ usage }) => (usage?.input_tokens ?? 0) + (usage?.output_tokens ?? 0);

function turnsOf(steps) {
  const turns = [];
  let task;
  for (const step of steps) {
    if (step.type === "turn") turns.push({ ...step, steps: [] });
    const turn = turns.at(-1);
    if (!turn || turn.status) continue;
    turn.at = step.at;
    if (step.type === "user" || step.type === "invoke") turn.title = step.text;
    if (step.type === "result") turn.status = step.name;
    if (TIMED.includes(step.type)) turn.steps.push({ ...step });
    // A worker's bar lasts as long as its steps do.
    if (step.type === "agent" || step.type === "turn") task = turn.steps.at(-1);
    else if (task && step.agent === task.name) task.at = step.at;
  }
  return turns;
}

function Step({ step, turn }) {
  const share = (ms) => (100 * ms) / Math.max(1, turn.at - turn.startedAt);
  const took = step.at - step.startedAt;
  const bar = { marginLeft: `${Math.min(98, share(step.startedAt - turn.startedAt))}%`, width: `${share(took)}%` };
  const parts = { Arguments: step.arguments, Calls: step.calls?.length ? step.calls : null, Result: step.data, Text: step.text, Tokens: step.usage };
  return html`<details class="step ${step.type}">
    <summary>
      <span class="name ${step.agent && "inner"}"><small>${step.type}</small> ${step.name}</span>
      <span class="track"><span class=${step.state} style=${bar}></span></span>
      <small>${duration(took)}</small>
    </summary>
    ${step.state && html`<${Badge} of=${step.state} />`}
    ${Object.entries(parts).map(([name, value]) => value != null && value !== "" && html`<h4>${name}</h4><${Json} value=${value} />`)}
  </details>`;
}

function Turn({ turn, logs }) {
  const tokens = turn.steps.reduce((sum, step) => sum + tokensOf(step), 0);
  return html`<article class="card turn">
    <header>
      <h3>${turn.title ?? "Cancel"}</h3>
      <${Badge} of=${turn.status ?? "cut off"} />
      <small>${tokens ? `${tokens.toLocaleString()} tokens · ` : ""}${duration(turn.at - turn.startedAt)}</small>
    </header>
    ${turn.steps.map((step) => html`<${Step} key=${step.seq} step=${step} turn=${turn} />`)}
    ${logs.filter((entry) => entry.requestId === turn.requestId).map((entry) => html`<${LogLine} entry=${entry} />`)}
  </article>`;
}

export function Timeline({ steps, logs }) {
  const turns = turnsOf(steps).reverse();
  return html`<section class="timeline" aria-label="Timeline" tabindex="0">
    <h2>Timeline</h2>
    ${!turns.length && html`<${Empty}>Each turn's steps appear here, the newest first.<//>`}
    ${turns.map((turn) => html`<${Turn} key=${turn.seq} turn=${turn} logs=${logs} />`)}
  </section>`;
}
