// The question that waits for the user: a form, some options, or an action to confirm.

import { SchemaForm } from "./form.js";
import { Badge, Facts, asText, html, spaced, useEffect, useRef, useState } from "./ui.js";

function useSecondsUntil(moment) {
  const [, tick] = useState();
  useEffect(() => {
    const timer = setInterval(() => tick({}), 1000);
    return () => clearInterval(timer);
  }, []);
  return Math.max(0, Math.floor((new Date(moment) - Date.now()) / 1000));
}

function Confirmation({ asked, tool, name, call, isBusy }) {
  const left = useSecondsUntil(asked.expiresAt);
  const answer = (approve) => call("confirm", { confirmationId: asked.id, approve });
  return html`<h3>${name} ${tool && html`<${Badge} of=${tool.effect} />`}</h3>
    <${Facts} of=${asked.preview} />
    <div class="row">
      <button class="primary" disabled=${isBusy} onClick=${() => answer(true)}>Confirm</button>
      <button disabled=${isBusy} onClick=${() => answer(false)}>Decline</button>
      <small aria-live="off">
        ${left ? `Expires in ${Math.floor(left / 60)}:${String(left % 60).padStart(2, "0")}` : "Expired"}
      </small>
    </div>`;
}

const Options = ({ asked, call, isBusy }) =>
  html`<div class="options">
    ${asked.options.map(
      ({ id, label, facts }) => html`<button disabled=${isBusy} onClick=${() => call("select", { selectionId: asked.id, choice: id })}>
        ${label}
        ${Object.entries(facts).map(([name, fact]) => html` <small>${spaced(name)}: ${asText(fact)}</small>`)}
      </button>`,
    )}
  </div>`;

export function Question({ pending, app, call, isBusy }) {
  const { confirmation, selection, missing, tool: name } = pending;
  const tool = app.tools.find((each) => each.name === name);
  const card = useRef();
  // The card takes the focus, and not its first button, so that a stray Enter approves nothing.
  useEffect(() => {
    if (confirmation || selection) card.current.focus({ preventScroll: true });
  }, [confirmation?.id, selection?.id]);
  const give = (values) => call("invoke", { tool: name, arguments: values, presentation: app.presentation });
  return html`<section class="card question ${confirmation && "asks"}" ref=${card} tabindex="-1" aria-label=${pending.message}>
    ${confirmation && html`<${Confirmation} asked=${confirmation} ...${{ tool, name, call, isBusy }} />`}
    ${selection && html`<${Options} asked=${selection} ...${{ call, isBusy }} />`}
    ${missing.length > 0 &&
    html`<${SchemaForm} schema=${tool?.inputSchema ?? {}} pointers=${missing} required=${missing} action="Continue" isBusy=${isBusy} onSubmit=${give} />`}
    ${!confirmation && html`<button class="quiet" disabled=${isBusy} onClick=${() => call("cancel", {})}>Cancel</button>`}
  </section>`;
}
