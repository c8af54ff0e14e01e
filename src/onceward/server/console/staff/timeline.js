// Shows each turn as a waterfall of its steps, with the actions that it touched as they stand now.

import { html, useLoaded, useRef } from "../shared/ui.js";
import { Badge, Proposal, Time } from "../shared/values.js";
import { useWords } from "../shared/words.js";
import { actorOf } from "./effect.js";
import { Empty, Json, Loaded, LogLine } from "./parts.js";

const TIMED = ["orchestrator", "agent", "model", "code", "tool"];
const duration = (ms) => (ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(1)} s`);
const tokensOf = ({ usage }) => (usage?.input_tokens ?? 0) + (usage?.output_tokens ?? 0);

/** Load a session's timeline, and read on from its end whenever the session's stream has moved. Key the caller by the session. */
export function useTimeline({ api, path, conversation }) {
  const known = useRef({});
  return useLoaded(async () => {
    let steps = known.current.conversation === conversation ? known.current.steps : [];
    let page = { next: `${steps.at(-1)?.seq ?? 0}:` };
    while (page.next) {
      page = await api.get(`${path}/events`, { cursor: page.next });
      steps = [...steps, ...page.items];
    }
    known.current = { conversation, steps };
    return { ...page, steps };
  }, [conversation, conversation.lastId]);
}

function turnsOf(steps) {
  const turns = [];
  let task;
  for (const step of steps) {
    if (step.type === "turn") turns.push({ ...step, steps: [], effectIds: new Set() });
    const turn = turns.at(-1);
    // News of an outcome is not another call. The action shows it, in the turn that started it.
    if (!turn || turn.status || step.isNews) continue;
    turn.at = step.at;
    if (step.type === "user" || step.type === "invoke") turn.title = step.text;
    if (step.type === "result") Object.assign(turn, { status: step.name, ending: step.text });
    if (step.effectId ?? step.answers) turn.effectIds.add(step.effectId ?? step.answers);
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
      <span class="name ${step.agent ? "inner" : ""}"><small>${step.type}</small> ${step.name}</span>
      <span class="track"><span class=${step.state} style=${bar}></span></span>
      <small>${duration(took)}</small>
    </summary>
    ${step.state && html`<${Badge} of=${step.state} />`}
    ${Object.entries(parts).map(([name, value]) => value != null && value !== "" && html`<h4>${name}</h4><${Json} value=${value} />`)}
  </details>`;
}

/** The ledger says `declined` of any proposal that ended unapproved. One that nobody answered or reviewed was replaced. */
const labelOf = (action, steps) =>
  action.state === "declined" && !action.reviewerId && !steps.some((step) => step.answers === action.id) ? "replaced" : action.state;

function Action({ action, label, home }) {
  const { lastMove } = action;
  return html`<div class="touched">
    <div class="row"><a href="${home}actions/${action.id}">${useWords().title(action.tool)}</a><${Badge} of=${label} /></div>
    <${Proposal} tool=${action.tool} preview=${action.preview} given=${action.arguments} />
    ${action.error && html`<p class="problem">${action.error.message}</p>`}
    ${lastMove && html`<small>${lastMove.role === "staff" && `${actorOf(lastMove)}: `}${lastMove.reason} <${Time} at=${lastMove.at} style="medium" /></small>`}
  </div>`;
}

function Turn({ turn, timeline: { steps, actions, logs }, isLatest, home }) {
  const tokens = turn.steps.reduce((sum, step) => sum + tokensOf(step), 0);
  const touched = actions.filter((action) => turn.effectIds.has(action.id));
  const failed = turn.steps.findLast((step) => ["failed", "invalid", "blocked"].includes(step.state));
  // An action's own state says more than its turn's, and stays true afterwards.
  const status = touched.length ? null : turn.status === "completed" && failed ? failed.state : (turn.status ?? (isLatest ? "not finished" : "cut off"));
  return html`<article class="card turn">
    <header><h3>${turn.title ?? "Cancel"}</h3>${status && html`<${Badge} of=${status} />`}</header>
    <small><${Time} at=${turn.startedAt} style="medium" /> · ${duration(turn.at - turn.startedAt)}${tokens ? ` · ${tokens.toLocaleString()} tokens` : ""}</small>
    ${turn.steps.map((step) => html`<${Step} key=${step.seq} step=${step} turn=${turn} />`)}
    ${touched.map((action) => html`<${Action} action=${action} label=${labelOf(action, steps)} home=${home} />`)}
    ${!touched.length && (turn.status === "error" || failed?.text) && html`<p class="problem">${turn.status === "error" ? turn.ending : failed.text}</p>`}
    ${logs.filter((entry) => entry.requestId === turn.requestId).map((entry) => html`<${LogLine} entry=${entry} />`)}
  </article>`;
}

/** `timeline` is what `useTimeline` returns. */
export const Timeline = ({ timeline, home }) =>
  html`<section class="timeline" aria-label="Timeline" tabindex="0">
    <h2>Timeline</h2>
    <${Loaded} from=${timeline}>
      ${(data) =>
        data.steps.length
          ? turnsOf(data.steps).reverse().map((turn, n) => html`<${Turn} key=${turn.seq} timeline=${data} isLatest=${!n} ...${{ turn, home }} />`)
          : html`<${Empty}>Each turn's steps appear here, the newest first.<//>`}
    <//>
  </section>`;
