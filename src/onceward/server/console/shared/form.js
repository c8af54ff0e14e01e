// A form for some of a JSON Schema's fields, each named by a JSON pointer.

import { newId } from "./api.js";
import { Deliberate } from "./deliberate.js";
import { Invalid, fieldAt, keysOf, textOf, valueOf } from "./fields.js";
import { html, submitting, useAction, useEffect, useRef, useState } from "./ui.js";
import { asText, capitalized, useWords } from "./words.js";

const INPUT_TYPES = { date: "date", "date-time": "datetime-local", email: "email" };
/** The signs of a message from a schema validator, which quotes the value or the schema. */
const JARGON = /^["\d[{-]|pattern|schema|\btype\b/i;

export const labelAt = (words, schema, pointer) => words.label(keysOf(pointer).join(" "), fieldAt(schema, pointer));

function Control({ field, text, ...common }) {
  const words = useWords();
  if (field.enum) {
    const named = (value) => (typeof value === "boolean" ? words.say(value ? "yes" : "no") : words.text(asText(value)));
    return html`<select value=${text} ...${common}>
      <option value=""></option>
      ${field.enum.map((value, position) => html`<option value=${position}>${named(value)}</option>`)}
    </select>`;
  }
  if (field.isList || field.isJson) return html`<textarea rows="3" value=${text} placeholder=${field.isList ? words.say("onePerLine") : "JSON"} ...${common} />`;
  // A number is typed as text, since a number field rounds long numbers and drops what it cannot read.
  const mode = field.isNumber && (field.minimum ?? field.exclusiveMinimum) >= 0 ? "decimal" : undefined;
  const hint = field.default == null ? undefined : asText(field.default);
  return html`<input type=${INPUT_TYPES[field.format] ?? "text"} inputmode=${mode} value=${text} placeholder=${hint} autocomplete="off" ...${common} />`;
}

/** Return what the server said of each field that it refused. It lists them as "name: reason; name: reason". */
function refusals(words, { message, details }, pointers) {
  const reasons = message.replace(/^Invalid arguments: /, "").split("; ");
  const refused = details?.fields ?? [];
  return refused.flatMap((at, position) => {
    const reason = reasons.length === refused.length && reasons[position].replace(/^\S+:? (Value error, )?/, "").replace(/\. It is now .*/, "");
    const said = reason && !JARGON.test(reason) ? words.text(`${capitalized(reason.replace(/\.$/, "").replace(/^(?=(has|is|must) )/, "this "))}.`) : words.say("notAccepted");
    return pointers.filter((pointer) => `${at}/`.startsWith(`${pointer}/`)).map((pointer) => [pointer, said]);
  });
}

/** `onSubmit` gets the values, and throws if the server refuses them. What was typed is kept either way. */
export function SchemaForm({ schema, pointers, required = [], initial = {}, action, disabled, takesFocus, onSubmit, children }) {
  const words = useWords();
  const form = useRef();
  const [id] = useState(newId);
  const given = (pointer) => keysOf(pointer).reduce((value, key) => value?.[key], initial);
  const [texts, setTexts] = useState(() => Object.fromEntries(pointers.map((each) => [each, textOf(fieldAt(schema, each), given(each))])));
  const [problems, setProblems] = useState({});
  const sending = useAction();
  useEffect(() => void (takesFocus && form.current.elements[0].focus()), []);
  useEffect(() => form.current.querySelector("[aria-invalid=true]")?.focus(), [problems]);

  function read() {
    const [values, found] = [Object.create(null), {}];
    for (const pointer of pointers) {
      const keys = keysOf(pointer);
      try {
        if (!form.current.elements[pointer].validity.valid) throw new Invalid("wrongForm");
        if (!texts[pointer].trim() && required.includes(pointer)) throw new Invalid("required");
        if (!texts[pointer].trim()) continue;
        const holder = keys.slice(0, -1).reduce((above, key) => (above[key] ??= Object.create(null)), values);
        holder[keys.at(-1)] = valueOf(fieldAt(schema, pointer), texts[pointer]);
      } catch (error) {
        found[pointer] = words.say(error.key, error.values);
      }
    }
    setProblems(found);
    return Object.keys(found).length ? null : values;
  }

  async function submit() {
    const values = read();
    if (!values) return;
    await onSubmit(values).catch((error) => {
      const refused = refusals(words, error, pointers);
      if (!refused.length) throw error;
      setProblems(Object.fromEntries(refused));
    });
  }

  return html`<form class="fields" ref=${form} novalidate onSubmit=${submitting(() => disabled || sending.run(submit))}>
    ${pointers.map((pointer, position) => {
      const [field, own] = [fieldAt(schema, pointer), `f${id}${position}`];
      const onInput = ({ target }) => setTexts((before) => ({ ...before, [pointer]: target.value }));
      return html`<div class="field" key=${pointer}>
        <label for=${own}>${labelAt(words, schema, pointer)}</label>
        <${Control} field=${field} id=${own} name=${pointer} text=${texts[pointer]} onInput=${onInput} aria-required=${required.includes(pointer)}
          aria-invalid=${pointer in problems} aria-describedby="${own}-about" />
        <div id="${own}-about">
          ${problems[pointer] && html`<small class="invalid">${problems[pointer]}</small>`}
          ${field.description && html`<small>${capitalized(words.text(field.description))}</small>`}
        </div>
      </div>`;
    })}
    ${sending.error && html`<p class="problem" role="alert">${words.error(sending.error)}</p>`}
    <div class="row">
      <${Deliberate} type="submit" class="primary" disabled=${disabled || sending.isBusy}>${action}<//>
      ${children}
    </div>
  </form>`;
}
