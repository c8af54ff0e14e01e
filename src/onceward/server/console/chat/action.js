// An action's one card, from the request for approval to the outcome.

import { Deliberate } from "../shared/deliberate.js";
import { pointersOf } from "../shared/fields.js";
import { SchemaForm } from "../shared/form.js";
import { html, useAction, useEffect, useLoaded, useState } from "../shared/ui.js";
import { Badge, Proposal, Time, Value, toneOf } from "../shared/values.js";
import { useWords, withoutReference } from "../shared/words.js";
import { OPEN } from "./conversation.js";

const NEVER_RAN = ["declined", "expired", "cancelled"];
const ABOUT = { awaiting_review: "aboutReview", scheduled: "aboutScheduled", pending: "aboutPending", partial: "aboutPartial", unknown: "aboutUnknown" };

/** Return the key of the words for an action's state. The ledger's `declined` covers four things that a user tells apart. */
export function stateKey({ effect, answer, wasReviewed, earlier }) {
  const state = effect?.state ?? earlier?.state ?? "proposed";
  if (state === "proposed" && answer) return answer === "approved" ? "started" : "declined";
  if (state !== "declined" || earlier || answer === "declined") return state;
  return wasReviewed ? "rejected" : answer ? "notRun" : "replaced";
}

function Steps({ steps }) {
  const words = useWords();
  const named = ({ tool, title, undoes }) => (undoes ? words.say("undo", { name: words.title(undoes) }) : words.title(tool, title));
  return html`<ol class="steps">${steps.map((step) => html`<li>${named(step)} <${Badge} of=${step.state}>${words.say(step.state)}<//></li>`)}</ol>`;
}

function Outcome({ action, session }) {
  const words = useWords();
  const { effect, reason, endedIn, endedAs } = action;
  const { state, error, data, steps, runAt } = effect;
  const about = NEVER_RAN.includes(state) ? "aboutNotRun" : ABOUT[state];
  const why = state === "failed" ? error?.message : state === "declined" && reason;
  const isPutIntoWords = endedAs === "succeeded" && session.conversation.turn(endedIn).hasReply;
  return html`${steps.length > 0 && html`<${Steps} steps=${steps} />`}
    ${about && html`<p class="about">${words.say(about, { time: runAt && words.timeWithZone(runAt) })}</p>`}
    ${why && html`<p class="problem">${words.sentence(why)}</p>`}
    ${state === "succeeded" && data != null && !isPutIntoWords && html`<div class="outcome"><${Value} of=${withoutReference(data)} /></div>`}`;
}

function Controls({ action, session, isAsked, onReword, onCancelled }) {
  const words = useWords();
  const { id, effect, question } = action;
  const [isChanging, setChanging] = useState(false);
  const [lateness, setLateness] = useState();
  const doing = useAction();
  const [tool, given] = [effect?.tool ?? question.tool, effect?.arguments ?? question.confirmation.arguments];
  const schema = words.tools.get(tool)?.inputSchema;
  const disabled = !session.isLive || session.isBusy || doing.isBusy;
  const isLatest = session.conversation.entries.findLast((each) => each.question || each.kind === "action") === action;
  const wasChosen = session.conversation.entries.some((each) => each.question?.selection && each.question.tool === tool);
  const canRestart = schema && isLatest && ["expired", "failed"].includes(effect?.state);
  const button = (key, work, more) => html`<${Deliberate} key=${key} disabled=${disabled} onClick=${() => doing.run(work)} ...${more}>${words.say(key)}<//>`;
  const change = async () => (pointersOf(schema).length ? setChanging(true) : onReword());
  const cancel = () => session.cancelAction(id).then((wasInTime) => (wasInTime || setLateness("tooLateToCancel"), onCancelled?.()));
  // The server answers a decline of what another tab has approved with the outcome, and with no error.
  const decline = () => session.confirm(id, false).then((error) => !error && action.answer === "approved" && setLateness("tooLate"));

  if (isChanging && (isAsked || canRestart)) {
    const submit = (values) => session.invoke(tool, values).then(() => setChanging(false));
    const required = pointersOf({ properties: Object.fromEntries((schema.required ?? []).map((name) => [name])) });
    return html`<${SchemaForm} ...${{ schema, required, disabled }} pointers=${pointersOf(schema)} initial=${given} action=${words.say("continue")} onSubmit=${submit} takesFocus>
      <button type="button" class="quiet" onClick=${() => setChanging(false)}>${words.say("back")}</button>
    <//>`;
  }
  return html`<div class="row">
      ${isAsked && [
        button("confirm", () => session.confirm(id, true), { class: "primary" }),
        button("decline", decline),
        (pointersOf(schema).length > 0 || !wasChosen) && button("change", change, { class: "quiet" }),
        schema && wasChosen && button("chooseAgain", () => session.stop().then(() => session.invoke(tool, given)), { class: "quiet" }),
      ]}
      ${effect?.canCancel && effect.state !== "proposed" &&
      button("cancel", cancel, { disabled: !session.isLive || doing.isBusy })}
      ${canRestart && [
        button("askAgain", () => session.invoke(tool, given)),
        pointersOf(schema).length > 0 && button("change", change, { class: "quiet" }),
      ]}
    </div>
    ${lateness && html`<p class="warning" role="alert">${words.say(lateness)}</p>`}
    ${doing.error && (isAsked || effect?.canCancel || canRestart) && html`<p class="problem" role="alert">${words.error(doing.error)}</p>`}`;
}

/** `onReword` is called when the user wants to change an action that has no form. Without it, the card is only for reading. */
export function ActionCard({ action, session, onReword, onCancelled }) {
  const words = useWords();
  const { id, effect, question, earlier } = action;
  const asked = question?.confirmation;
  const tool = (effect ?? question ?? earlier)?.tool;
  if (!tool) return null;
  const key = stateKey(action);
  const isAsked = key === "proposed" && session.conversation.question?.id === id;
  const title = words.title(tool, (effect ?? question)?.title);
  return html`<section class="card action ${toneOf(key)} ${isAsked ? "question" : ""}" data-action=${id} tabindex="-1" aria-label=${title}>
    <header><h3>${title}</h3><${Badge} of=${key}>${words.say(key)}<//></header>
    ${earlier && html`<p class="about">${words.say("earlier")}</p>`}
    <${Proposal} tool=${tool} preview=${(asked ?? effect)?.preview} given=${(asked ?? effect)?.arguments} />
    ${isAsked && asked.warnings.map((warning) => html`<p class="warning">${words.sentence(warning)}</p>`)}
    ${isAsked && question.message.includes("Staff will then review it.") && html`<p class="about">${words.say("willBeReviewed")}</p>`}
    ${isAsked && effect?.runAt && html`<p class="about">${words.say("aboutScheduled", { time: words.timeWithZone(effect.runAt) })}</p>`}
    ${effect && html`<${Outcome} action=${action} session=${session} />`}
    ${onReword && (effect || question) && html`<${Controls} ...${{ action, session, isAsked, onReword, onCancelled }} />`}
    <small>${isAsked ? words.say("answerBy", { time: words.time(asked.expiresAt) }) : html`<${Time} at=${effect?.updatedAt} />`}</small>
  </section>`;
}

/** An action of another session, which this session's stream does not follow. */
export function EarlierAction({ action, session, onReword }) {
  const [isOver, setOver] = useState(false);
  const { data, reload } = useLoaded(() => session.api.get(`v1/effects/${action.id}`), [action.earlier], isOver ? 0 : 10_000);
  useEffect(() => setOver(Boolean(data) && !OPEN.includes(data.state)), [data]);
  // Staff get the whole record, and are shown here what its user is.
  const effect = data && { canCancel: ["awaiting_review", "scheduled"].includes(data.state), ...data, arguments: data.shownArguments ?? data.arguments };
  return html`<${ActionCard} action=${{ ...action, effect }} session=${session} onReword=${onReword} onCancelled=${reload} />`;
}
