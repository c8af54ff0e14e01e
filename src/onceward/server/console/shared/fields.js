// Reads what was typed into a form's field, by the field's JSON Schema.

import { asText } from "./words.js";

export const keysOf = (pointer) => pointer.split("/").slice(1).map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
export const pointersOf = (schema) => Object.keys(schema?.properties ?? {}).map((name) => `/${name.replaceAll("~", "~0").replaceAll("/", "~1")}`);

function resolved(root, field = {}) {
  const plain = { ...field, ...field.anyOf?.find((option) => option.type !== "null") };
  const target = plain.$ref && keysOf(plain.$ref).reduce((schema, key) => schema?.[key], root);
  const whole = { ...target, ...plain };
  const type = [whole.type].flat().find((each) => each !== "null");
  return { ...whole, type, enum: whole.enum ?? (type === "boolean" && [true, false]), isNumber: type === "number" || type === "integer" };
}

export function fieldAt(root, pointer) {
  const field = keysOf(pointer).reduce((above, key) => resolved(root, above.properties?.[key] ?? above.items), root);
  const isList = field.type === "array" && resolved(root, field.items).type === "string";
  return { ...field, isList, isJson: !isList && (field.type === "array" || field.type === "object") };
}

/** A value that a field does not take. `key` and `values` say why, as `Words.say` takes them. */
export class Invalid extends Error {
  constructor(key, values) {
    super(key);
    Object.assign(this, { key, values });
  }
}

function check(isValid, key, limit, values) {
  if (!isValid) throw new Invalid(key, { limit, ...values });
}

/** A long number is sent as it was typed, and the server keeps it or refuses it. */
function exactly(value, text) {
  if (typeof value !== "number" || (text ?? String(value)).length < 16) return value;
  check(text && JSON.rawJSON, "notAccepted");
  return JSON.rawJSON(text.replace(/^(-?)0*(?=\d)/, "$1").replace(/^(-?)\./, "$10."));
}

function numberOf(field, typed) {
  // A comma is a decimal mark, unless it could also be separating thousands.
  const text = typed.replace(/^(-?\d+),(\d{1,2})$/, "$1.$2");
  const value = Number(text);
  check(/^-?(\d+|\d*\.\d+)$/.test(text), "notANumber");
  check(field.type !== "integer" || !text.includes("."), "notWhole");
  check(!(value < field.minimum), "atLeast", field.minimum);
  check(!(value > field.maximum), "atMost", field.maximum);
  check(!(value <= field.exclusiveMinimum), "above", field.exclusiveMinimum);
  check(!(value >= field.exclusiveMaximum), "below", field.exclusiveMaximum);
  return exactly(value, text);
}

/** Return the time on a clock in the browser's zone, in the form that a datetime field has. */
const onClock = (date) => new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);

function withOffset(local) {
  const minutes = -new Date(local).getTimezoneOffset();
  const offset = new Date(Math.abs(minutes) * 60_000).toISOString().slice(11, 16);
  return `${local.length === 16 ? `${local}:00` : local}${minutes < 0 ? "-" : "+"}${offset}`;
}

/** Return the value for a field's text, or throw `Invalid`. */
export function valueOf(field, text) {
  if (field.enum) return field.enum[text];
  if (field.isNumber) return numberOf(field, text.trim());
  if (field.isList) return text.split("\n").map((line) => line.trim()).filter(Boolean);
  if (field.format === "date-time") return withOffset(text);
  if (field.isJson) {
    try {
      return JSON.parse(text, (_, value, { source } = {}) => exactly(value, source));
    } catch {
      throw new Invalid("wrongForm");
    }
  }
  const { length } = [...text];
  check(!(length < field.minLength), "tooShort", field.minLength);
  check(!(length > field.maxLength), "tooLong", field.maxLength, { length });
  return text;
}

/** Return the text that `valueOf` would turn into this value. */
export function textOf(field, value) {
  if (value == null) return "";
  if (field.enum) return field.enum.includes(value) ? String(field.enum.indexOf(value)) : "";
  if (field.format === "date-time") return isNaN(new Date(value)) ? "" : onClock(new Date(value));
  return field.isList && Array.isArray(value) ? value.join("\n") : asText(value);
}
