// A question that is not an approval: a form for missing inputs, or options to choose from.

import { Deliberate, DeliberateFieldset } from "../shared/deliberate.js";
import { SchemaForm, labelAt } from "../shared/form.js";
import { html, useAction, useEffect, useRedraw, useState } from "../shared/ui.js";
import { asText, useWords } from "../shared/words.js";

function OptionText({ option }) {
  const words = useWords();
  return html`<bdi>${option.label}</bdi>${Object.entries(option.facts).map(([name, fact]) => html` <small>${words.label(name)}: ${asText(fact)}</small>`)}`;
}

const ChooseOne = ({ options, disabled, choose }) =>
  html`<div class="options">
    ${options.map((option) => html`<${Deliberate} disabled=${disabled} onClick=${() => choose(option.id)}><${OptionText} option=${option} /><//>`)}
  </div>`;

function ChooseSeveral({ options, disabled, choose }) {
  const words = useWords();
  const [chosen, setChosen] = useState([]);
  const toggle = (id, isOn) => setChosen((before) => [...before.filter((each) => each !== id), ...(isOn ? [id] : [])]);
  return html`<${DeliberateFieldset} class="checkboxes" disabled=${disabled} aria-label=${words.say("options")}>
      ${options.map(
        (option) => html`<label key=${option.id}>
          <input type="checkbox" checked=${chosen.includes(option.id)} onChange=${({ target }) => toggle(option.id, target.checked)} />
          <span><${OptionText} option=${option} /></span>
        </label>`,
      )}
    <//>
    <${Deliberate} class="primary" disabled=${disabled || !chosen.length} onClick=${() => choose(chosen)}>${words.say("continue")}<//>`;
}

/** Return a question in words, for when it is no longer open. */
export function questionText(words, { kind, message, tool, missing }) {
  if (kind !== "input") return words.text(message);
  return words.say("pleaseEnter", { names: missing.map((pointer) => labelAt(words, words.tools.get(tool)?.inputSchema ?? {}, pointer)).join(", ") });
}

function useHasPassed(moment) {
  const redraw = useRedraw();
  const left = new Date(moment) - Date.now();
  useEffect(() => {
    const timer = left > 0 && setTimeout(redraw, Math.min(left + 50, 2 ** 30));
    return () => clearTimeout(timer);
  }, [moment]);
  return left <= 0;
}

export function QuestionCard({ question, session }) {
  const words = useWords();
  const { tool, selection, missing } = question;
  const doing = useAction();
  const disabled = !session.isLive || session.isBusy || doing.isBusy;
  const title = words.title(tool, question.title);
  const cancel = html`<${Deliberate} class="quiet" disabled=${disabled} onClick=${() => doing.run(() => session.stop())}>${words.say("cancel")}<//>`;
  const choose = (choice) => doing.run(() => session.select(selection.id, choice));
  if (useHasPassed(selection?.expiresAt)) {
    return html`<section class="card question" tabindex="-1" aria-label=${title}>
      <header><h3>${title}</h3><span class="badge plain">${words.say("expired")}</span></header>
      <${Deliberate} disabled=${disabled} onClick=${() => doing.run(() => session.invoke(tool))}>${words.say("askAgain")}<//>
    </section>`;
  }
  return html`<section class="card question" tabindex="-1" aria-label=${title}>
    <h3>${title}</h3>
    ${selection
      ? html`<p>${words.text(question.message)}</p>
          <${selection.many ? ChooseSeveral : ChooseOne} options=${selection.options} ...${{ disabled, choose }} />
          ${cancel}`
      : html`<${SchemaForm} schema=${words.tools.get(tool)?.inputSchema ?? {}} pointers=${missing} required=${missing} disabled=${disabled}
          action=${words.say("continue")} onSubmit=${(values) => session.invoke(tool, values)}>${cancel}<//>`}
    ${doing.error && html`<p class="problem" role="alert">${words.error(doing.error)}</p>`}
  </section>`;
}
