// An item of the inbox with the decisions that can be made about it. Afterwards it stays, and shows what was decided and by whom.

import { Deliberate } from "../shared/deliberate.js";
import { inTab } from "../shared/storage.js";
import { html, useAction, useRef, useState } from "../shared/ui.js";
import { Details, Time } from "../shared/values.js";
import { useWords } from "../shared/words.js";
import { Request, Result, State, Trail, actorOf, useEffectRecord } from "./effect.js";
import { asItem } from "./inbox_stream.js";
import { Owner } from "./owner.js";
import { Field, Loaded, Problem } from "./parts.js";

const MAX_REASON = 2000;
const resolutions = (by, revision) => [
  ["It succeeded", "resolve", { outcome: "succeeded", by, revision }],
  ["It failed", "resolve", { outcome: "failed", by, revision }],
];
const dismissal = (by) => [["Dismiss", "dismiss", { by }]];

/** For each kind of item: what staff should do, and each choice's label, route and body. */
const KINDS = {
  review: [
    "The customer has approved this. It has not run yet.",
    (by) => [
      ["Approve and run", "review", { reviewerId: by, approve: true }],
      ["Decline", "review", { reviewerId: by, approve: false }],
    ],
  ],
  unknown: ["It may or may not have happened. Look it up in your backend, and record what you find.", resolutions],
  partial: [
    "Remove the cause and retry. Or finish it or undo it by hand, and record which.",
    (by, revision) => [["Retry", "retry", { by, revision }], ...resolutions(by, revision)],
  ],
  conflict: ["Reports of it disagree. Check in your backend that it happened once, and put right anything that relied on the other report.", dismissal],
  overdue: [
    "It is due, and no worker has taken it. Start one that has this tool, in the version that was approved.",
    (by, _, state) => (state === "scheduled" ? [["Cancel it", "cancel", { by }]] : []),
  ],
  unmatched: ["A backend reported on an action that the ledger does not know.", dismissal],
};

/** Says how the item left the inbox, from the audit trail, and so also tells the loser of a race who won. */
function Verdict({ effect, trail, since, staff, hasTried }) {
  const move = trail.slice(since).findLast((each) => each.role === "staff");
  const isOthers = move && move.by !== staff.name;
  const lost = hasTried && (isOthers || !move);
  return html`<p class=${lost ? "warning" : "verdict"} role="status">
    ${lost && "Your decision was not recorded. "}${move ? `${lost ? "It had been decided" : "Decided"} by ${actorOf(move)}. ` : "It no longer waits for staff. "}
    Now ${effect.state.replaceAll("_", " ")}.
  </p>`;
}

function Choices({ api, kind, id, item, isWaiting, staff, inbox, record }) {
  const draft = `reason ${api.base} ${id}`;
  const [reason, setReason] = useState(() => inTab.get(draft) ?? "");
  const [decided, setDecided] = useState();
  const deciding = useAction();
  const { revision, state, userId } = item?.effect ?? {};
  const isOwn = staff.userId && staff.userId === userId;
  const isOver = !isWaiting || (decided && decided.revision === revision);
  const write = (text) => (inTab.set(draft, text || null), setReason(text));
  const decide = (route, body) =>
    deciding.run(async () => {
      try {
        await api.call("POST", `v1/effects/${id}/${route}`, { ...body, reason: reason.trim() || null });
        inTab.set(draft, null);
        setDecided({ revision });
      } finally {
        await record.reload();
      }
    });
  const hasTried = Boolean(decided || deciding.error) && !deciding.isBusy;
  const hasMoved = record.data && (!item || record.data.effect.revision > revision || !isWaiting);
  return html`${item && staff.canDecide && !isOwn &&
    html`<${Field} label="Reason, for the audit trail" value=${reason} maxlength=${MAX_REASON} readonly=${isOver} onInput=${({ target }) => write(target.value)} />
      <div class="row">
        ${KINDS[kind][1](staff.name, revision, state).map(
          ([label, route, body], position) => html`<${Deliberate} key="${label} ${revision}" class=${kind === "review" && !position ? "primary" : undefined}
            disabled=${isOver || deciding.isBusy || !inbox.isLive} onClick=${() => decide(route, body)}>${label}<//>`,
        )}
      </div>`}
    ${isWaiting && !(staff.canDecide && !isOwn) && html`<small>${isOwn ? "This action is your own, so a colleague must decide it." : "Your role cannot decide this."}</small>`}
    ${deciding.isBusy && html`<p class="about" role="status">Working…</p>`}
    ${isOver && hasMoved && html`<${Verdict} ...${record.data} since=${revision ?? 0} ...${{ staff, hasTried }} />`}
    ${isOver && kind === "unmatched" && html`<p class="verdict" role="status">${decided ? "Dismissed." : "It no longer waits for staff."}</p>`}
    ${!isOver && html`<${Problem} error=${deciding.error} />`}`;
}

/** `row` has the last form that the inbox had of the item, if it ever had it. `beside` draws the conversation of an effect. */
export function Decision({ kind, id, row, beside, api, home, staff, inbox }) {
  const words = useWords();
  const record = useEffectRecord(api, kind === "unmatched" ? null : id, `${row?.isGone} ${row?.item.effect?.revision}`);
  const effect = record.data?.effect ?? row?.item.effect;
  const waiting = row ? !row.isGone && row.item : effect && asItem(effect)?.kind === kind && asItem(effect);
  const last = useRef(row?.item);
  if (waiting) last.current = waiting;
  const [item, isWaiting] = [last.current, Boolean(waiting)];
  const completion = item?.completion;
  if (!effect && !completion) return html`<div class="page"><${Loaded} from=${record} /></div>`;
  const title = words.title((effect ?? completion).tool);
  return html`<div class="pair">
    <div class="scrolls" tabindex="0">
      <article class="card" aria-label=${title}>
        <header><h2><a href=${effect && `${home}actions/${id}`}>${title}</a></h2>${effect && html`<${State} effect=${effect} />`}</header>
        ${isWaiting && html`<p class="about">${KINDS[kind][0]}</p>`}
        ${effect
          ? html`<${Request} ...${{ effect, home }} />`
          : html`<${Details} of=${{ Ref: completion.ref, Reported: completion.outcomes.join(", "), Received: html`<${Time} at=${item.since} />` }} />`}
        ${effect && isWaiting && html`<${Result} ...${{ effect, home }} />`}
        ${isWaiting && item.key && html`<${Owner} ...${{ api, item, staff }} canTake=${staff.canDecide} />`}
        <${Choices} ...${{ api, kind, id, item, isWaiting, staff, inbox, record }} />
        ${effect && !isWaiting && html`<${Result} ...${{ effect, home }} />`}
        ${record.data && html`<${Trail} trail=${record.data.trail} />`}
      </article>
    </div>
    ${beside(effect)}
  </div>`;
}
