// One action as staff see it: what was asked, how it stands, its steps and its audit trail.

import { html, useLoaded } from "../shared/ui.js";
import { Badge, Details, Proposal, Time, Value } from "../shared/values.js";
import { useWords, withoutReference } from "../shared/words.js";
import { customer, plainly } from "./parts.js";

const REFRESH_MS = 2000;

export const State = ({ effect }) => html`<${Badge} of=${effect.state} /> ${effect.conflict && html`<${Badge} of="conflict" />`}`;
export const actorOf = ({ role, by }) => by ?? { user: "The customer", staff: "Staff", system: "Onceward" }[role];

/** Load an action with its audit trail, and keep both current. They are read again at once when `stamp` changes. */
export function useEffectRecord(api, id, stamp) {
  const load = async () => {
    const effect = await api.get(`v1/effects/${id}`);
    return { effect, trail: await api.get(`v1/effects/${id}/audit`) };
  };
  return useLoaded(async () => id && load(), [id, stamp], REFRESH_MS);
}

/** What was fixed when the action was proposed. None of it changes later, so nothing below it moves. */
export function Request({ effect, home }) {
  return html`<${Proposal} tool=${effect.tool} preview=${effect.preview} given=${effect.arguments} />
    ${effect.warnings.map((warning) => html`<p class="warning">${warning}</p>`)}
    <div class="identity">
      <${Details} of=${{
        Customer: customer(effect.userId),
        Proposed: effect.createdAt && html`<${Time} at=${effect.createdAt} />`,
        "To run": effect.runAt && html`<${Time} at=${effect.runAt} />`,
        Tool: effect.tool && html`<code>${effect.tool}</code>`,
        "Caller's key": effect.key && html`<code>${effect.key}</code>`,
        "Idempotency key": effect.idempotencyKey && html`<code>${effect.idempotencyKey}</code>`,
        "Step of": effect.sagaId && html`<a href="${home}actions/${effect.sagaId}">its saga</a>`,
      }} />
    </div>`;
}

export function Result({ effect, home }) {
  const words = useWords();
  const step = (each) => html`<li>
    <a href="${home}actions/${each.id}">${each.undoes ? `Undo ${words.title(each.undoes)}: ` : ""}${words.title(each.tool)}</a> <${Badge} of=${each.state} />
  </li>`;
  return html`${effect.error && html`<p class=${effect.state === "unknown" ? "warning" : "problem"}>${plainly(withoutReference(effect.error.message), words)}</p>`}
    ${effect.steps.length > 0 && html`<h4>Steps</h4><ol class="steps">${effect.steps.map(step)}</ol>`}
    ${effect.ref && html`<${Details} of=${{ "Backend's ref": html`<code>${effect.ref}</code>` }} />`}
    ${effect.data != null && html`<h4>Result</h4><div class="result"><${Value} of=${effect.data} /></div>`}`;
}

export const Trail = ({ trail }) =>
  html`<h4>Audit trail</h4>
    <ol class="trail">
      ${trail.map(
        (move) => html`<li>
          <div><${Badge} of=${move.toState} /> <b>${actorOf(move)}</b> <small><${Time} at=${move.at} style="medium" />${move.release && `, version ${move.release}`}</small></div>
          <p>${move.reason}</p>
        </li>`,
      )}
    </ol>`;
