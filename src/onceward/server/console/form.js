// A form for some of a JSON Schema's fields, each named by a JSON pointer.

import { Problem, asText, html, spaced, submitting, useState } from "./ui.js";

const keysOf = (pointer) => pointer.split("/").slice(1).map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
export const pointerOf = (name) => `/${name.replaceAll("~", "~0").replaceAll("/", "~1")}`;

function resolved(root, field = {}) {
  const plain = { ...field, ...field.anyOf?.find((option) => option.type !== "null") };
  const target = plain.$ref && keysOf(plain.$ref).reduce((schema, key) => schema?.[key], root);
  const whole = { ...target, ...plain };
  return { ...whole, type: [whole.type].flat()[0], enum: whole.enum ?? (whole.type === "boolean" && [true, false]) };
}

const fieldAt = (root, pointer) =>
  keysOf(pointer).reduce((field, key) => resolved(root, field.properties?.[key] ?? field.items), root);

const isList = (root, field) => field.type === "array" && resolved(root, field.items).type === "string";

/** A long number is sent as it was typed, and the server keeps it or refuses it. */
function exactly(value, text) {
  if (typeof value !== "number" || (text ?? String(value)).length < 16) return value;
  if (!text || !JSON.rawJSON) throw new RangeError("is too long a number for this browser");
  return JSON.rawJSON(text.replace(/^(-?)0*(?=\d)/, "$1").replace(/^(-?)\./, "$10."));
}

function valueOf(root, field, text) {
  if (field.enum) return field.enum[text];
  if (field.type === "number" || field.type === "integer") return exactly(Number(text), text);
  if (isList(root, field)) return text.split("\n").map((line) => line.trim()).filter(Boolean);
  return field.type === "array" || field.type === "object" ? JSON.parse(text, (_, value, { source } = {}) => exactly(value, source)) : text;
}

function Control({ root, field, ...common }) {
  if (field.enum) {
    const named = (value) => (typeof value === "boolean" ? (value ? "Yes" : "No") : asText(value));
    return html`<select ...${common}>
      <option value=""></option>
      ${field.enum.map((value, position) => html`<option value=${position}>${named(value)}</option>`)}
    </select>`;
  }
  if (field.type === "array" || field.type === "object") {
    return html`<textarea rows="3" placeholder=${isList(root, field) ? "One to a line" : "JSON"} ...${common} />`;
  }
  const step = { number: "any", integer: 1 }[field.type];
  const type = step ? "number" : ({ date: "date", email: "email" }[field.format] ?? "text");
  const hint = field.default === undefined ? undefined : asText(field.default);
  return html`<input type=${type} step=${step} min=${field.minimum} max=${field.maximum} placeholder=${hint} ...${common} />`;
}

export function SchemaForm({ schema, pointers, required = [], action, isBusy, onSubmit }) {
  const [error, setError] = useState();
  const submit = (form) => {
    const values = Object.create(null);
    for (const pointer of pointers.filter((each) => form.get(each) !== "")) {
      const keys = keysOf(pointer);
      const holder = keys.slice(0, -1).reduce((above, key) => (above[key] ??= Object.create(null)), values);
      try {
        holder[keys.at(-1)] = valueOf(schema, fieldAt(schema, pointer), form.get(pointer));
      } catch (error) {
        return setError(new Error(`${keys.join(" ")} ${error instanceof RangeError ? error.message : "must be JSON"}.`));
      }
    }
    setError();
    onSubmit(values);
  };
  return html`<form class="fields" onSubmit=${submitting(submit)}>
    ${pointers.map((pointer) => {
      const field = fieldAt(schema, pointer);
      return html`<label key=${pointer}>
        <span>${field.title ?? spaced(keysOf(pointer).join(" "))}</span>
        <${Control} root=${schema} field=${field} name=${pointer} required=${required.includes(pointer)} />
        ${field.description && html`<small>${field.description}</small>`}
      </label>`;
    })}
    <${Problem} error=${error} />
    <button class="primary" disabled=${isBusy}>${action}</button>
  </form>`;
}
