// Every word that the chat itself says. A page can replace any of them.

import { createContext, useContext } from "./ui.js";

const ENGLISH = {
  chat: "Chat",
  messages: "Messages",
  greeting: "Hello. How can I help?",
  newConversation: "New conversation",
  message: "Message",
  placeholder: "Write a message",
  send: "Send",
  stop: "Stop",
  attach: "Attach",
  remove: "Remove {name}",
  you: "You",
  assistant: "Assistant",
  working: "Working…",
  connecting: "Connecting…",
  reconnecting: "The connection is lost. Trying again…",
  handedOff: "A person will answer you here.",
  released: "The assistant is back.",
  stopped: "The reply was stopped.",
  notSent: "Not sent",
  show: "Show",

  pleaseEnter: "Please enter: {names}",
  options: "Options",
  continue: "Continue",
  cancel: "Cancel",
  confirm: "Confirm",
  decline: "Decline",
  change: "Change",
  chooseAgain: "Choose again",
  back: "Back",
  askAgain: "Ask again",
  answerBy: "Answer by {time}",
  asSent: "{name}, as it will be sent",
  earlier: "From an earlier conversation",
  undo: "Undo: {name}",
  yes: "Yes",
  no: "No",

  proposed: "Needs your approval",
  awaiting_review: "Under review",
  scheduled: "Scheduled",
  started: "Running",
  pending: "Under way",
  partial: "Partly done",
  unknown: "Outcome unknown",
  succeeded: "Done",
  failed: "Failed",
  declined: "Declined",
  rejected: "Declined by staff",
  replaced: "Replaced",
  notRun: "Not run",
  expired: "Expired",
  cancelled: "Cancelled",
  willBeReviewed: "Staff will review it after you confirm.",
  aboutReview: "It has not run yet. A member of staff must approve it first.",
  aboutScheduled: "It has not run yet. It will run on {time}.",
  aboutPending: "It has been accepted, and has not finished yet.",
  aboutPartial: "Only some of it was done. Staff will look into it.",
  aboutUnknown: "It may or may not have happened. Please do not repeat it. The answer will appear here.",
  aboutNotRun: "It did not run.",

  required: "Fill this in.",
  notANumber: "Enter a number, such as 12.5.",
  notWhole: "Enter a whole number.",
  atLeast: "Enter {limit} or more.",
  atMost: "Enter {limit} or less.",
  above: "Enter more than {limit}.",
  below: "Enter less than {limit}.",
  tooShort: "Enter at least {limit} characters.",
  tooLong: "This has {length} characters, and the most is {limit}.",
  wrongForm: "This is not in the expected form.",
  notAccepted: "This value was not accepted.",
  onePerLine: "One to a line",

  needsText: "Write a message to go with the file.",
  tooManyFiles: "A message can have {limit} files at most.",
  fileTooLarge: "{name} is larger than {limit} MB.",
  tooLate: "That came too late: the question was no longer open.",
  tooLateToCancel: "It was too late to cancel.",
  tooFast: "That was too many requests. Please wait a moment.",
  unreachable: "The server cannot be reached. Please try again.",
  signedOut: "You are not signed in. Please sign in again.",
};

const BY_CODE = { CONFIRMATION_STALE: "tooLate", INPUT_SELECTION_STALE: "tooLate", SESSION_TURN_TIMEOUT: "stopped", RATE_LIMITED: "tooFast" };

const REFERENCE = / Reference: eff_\w+\./g;
/** An action has its card, so its id says nothing more to a user. */
export const withoutReference = (value) => (typeof value === "string" ? value.replace(REFERENCE, "") : value);
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
export const spaced = (name) => name.replaceAll("_", " ").replace(/([a-z])([A-Z])(?![A-Z])/g, (_, end, start) => `${end} ${start.toLowerCase()}`);
export const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export class Words {
  /** A key of `replacements` is a key of `ENGLISH`, or any title, label or sentence that the server sends. */
  constructor(replacements = {}, locale, tools = []) {
    this.replacements = new Map(Object.entries(replacements));
    this.locale = locale;
    this.tools = new Map(tools.map((tool) => [tool.name, tool]));
  }

  say(key, values = {}) {
    return String(this.replacements.get(key) ?? ENGLISH[key]).replace(/\{(\w+)\}/g, (whole, name) => values[name] ?? whole);
  }

  /** Return the server's text, or the page's replacement for it. */
  text(text) {
    return (!Object.hasOwn(ENGLISH, text) && this.replacements.get(text)) || text;
  }

  label(name, field) {
    return this.text(field?.title ?? capitalized(spaced(name)));
  }

  /** Return a tool's heading. A title such as "this transfer" is written to end a question, and becomes "Transfer". */
  title(tool, given) {
    return this.text(capitalized((this.tools.get(tool)?.title ?? spaced(given ?? tool)).replace(/^this /, "")));
  }

  /** Return one of the runtime's sentences with titles in place of tools' names, and without an action's id. */
  sentence(text) {
    const titled = (name, at) => {
      const isName = at === 0 || /[_A-Z]/.test(name.slice(1)) || text.slice(0, at).endsWith("action, ");
      // A user is not told of every tool, such as a saga's steps, but those names have the same shape.
      return isName && this.tools.has(name) ? this.title(name) : /^[a-z]+(_[a-z]+)+$/.test(name) ? spaced(name) : name;
    };
    return this.text(text.replace(/[\w@-]+/g, titled).replace(REFERENCE, ""));
  }

  /** Say what went wrong, for a `RequestError` or the error of a turn. */
  error({ code, message, status, isUnreachable }) {
    const key = isUnreachable ? "unreachable" : status === 401 ? "signedOut" : BY_CODE[code];
    return key ? this.say(key) : this.sentence(message);
  }

  number(value) {
    return value.toLocaleString(this.locale);
  }

  time(at, timeStyle = "short") {
    return new Date(at).toLocaleString(this.locale, { dateStyle: "medium", timeStyle });
  }

  timeWithZone(at) {
    return new Date(at).toLocaleString(this.locale, { year: "numeric", month: "short", day: "numeric", hour: "numeric", minute: "2-digit", timeZoneName: "short" });
  }
}

export const WordsContext = createContext(new Words());
export const useWords = () => useContext(WordsContext);
