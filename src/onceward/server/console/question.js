// The question that waits for the user: a form, some options, or an action to confirm.

import { Deliberate, DeliberateFieldset } from "./deliberate.js";
import { SchemaForm } from "./form.js";
import { Badge, Proposal, asText, html, spaced, useEffect, useRef, useState } from "./ui.js";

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
    <${Proposal} preview=${asked.preview} given=${asked.arguments} />
    ${asked.warnings.map((warning) => html`<p class="warning">${warning}</p>`)}
    <div class="row">
      <${Deliberate} class="primary" disabled=${isBusy} onClick=${() => answer(true)}>Confirm<//>
      <${Deliberate} disabled=${isBusy} onClick=${() => answer(false)}>Decline<//>
      <small aria-live="off">
        ${left ? `Expires in ${Math.floor(left / 60)}:${String(left % 60).padStart(2, "0")}` : "Expired"}
      </small>
    </div>`;
}

const OptionText = ({ label, facts }) =>
  html`${label}${Object.entries(facts).map(([name, fact]) => html` <small>${spaced(name)}: ${asText(fact)}</small>`)}`;

const ChooseOne = ({ asked, call, isBusy }) =>
  html`<div class="options">
    ${asked.options.map(
      ({ id, label, facts }) => html`<${Deliberate} disabled=${isBusy} onClick=${() => call("select", { selectionId: asked.id, choice: id })}>
        <${OptionText} label=${label} facts=${facts} />
      <//>`,
    )}
  </div>`;

function ChooseSeveral({ asked, call, isBusy }) {
  const [chosen, setChosen] = useState([]);
  const toggle = (id, isOn) => setChosen((before) => [...before.filter((each) => each !== id), ...(isOn ? [id] : [])]);
  const send = () => call("select", { selectionId: asked.id, choice: chosen });
  return html`<${DeliberateFieldset} class="checkboxes" disabled=${isBusy}>
      <legend>Options</legend>
      ${asked.options.map(
        ({ id, label, facts }) => html`<label key=${id}>
          <input type="checkbox" checked=${chosen.includes(id)} onChange=${({ target }) => toggle(id, target.checked)} />
          <span><${OptionText} label=${label} facts=${facts} /></span>
        </label>`,
      )}
    <//>
    <${Deliberate} class="primary" disabled=${isBusy || !chosen.length} onClick=${send}>Continue<//>`;
}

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
    ${confirmation && html`<${Confirmation} key=${confirmation.id} asked=${confirmation} ...${{ tool, name, call, isBusy }} />`}
    ${selection && html`<${selection.many ? ChooseSeveral : ChooseOne} key=${selection.id} asked=${selection} ...${{ call, isBusy }} />`}
    ${missing.length > 0 &&
    html`<${SchemaForm} schema=${tool?.inputSchema ?? {}} pointers=${missing} required=${missing} action="Continue" isBusy=${isBusy} onSubmit=${give} />`}
    ${!confirmation && html`<${Deliberate} key=${selection?.id} class="quiet" disabled=${isBusy} onClick=${() => call("cancel", {})}>Cancel<//>`}
  </section>`;
}
