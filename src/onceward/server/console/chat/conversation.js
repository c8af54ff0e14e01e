// A conversation as a fold of its session's stream. Every tab that reads the stream agrees.

export const OPEN = ["awaiting_review", "scheduled", "started", "pending", "unknown", "partial"];
const NOT_RUN = ["failed", "blocked"];

export class Conversation {
  /** What is drawn, in order. Each has a `kind`: message, result, error, note, question or action. */
  entries = [];
  /** The entry of each action, by its effect's id. An action has one entry, however often it is mentioned. */
  actions = new Map();
  /** The calls that were accepted and have not finished, by request id, each with the user's message if it has one. */
  running = new Map();
  /** The error, or null, of each call that has finished. */
  endings = new Map();
  /** The question that waits for the user. */
  question = null;
  /** The reply that is being written, and what to show meanwhile. */
  provisional = {};
  isHandedOff = false;
  lastId = null;
  /** What has been seen of each request's turn: `isStored`, `hasMessage`, `hasAction`, `hasReply` and `hasError`. */
  #turns = new Map();
  #count = 0;

  turn(requestId) {
    if (!requestId) return {};
    if (!this.#turns.has(requestId)) this.#turns.set(requestId, {});
    return this.#turns.get(requestId);
  }

  apply(update) {
    const { type, requestId, question, effect, text } = update;
    this.lastId = update.id ?? this.lastId;
    if (type === "message") this.#message(update);
    else if (type === "question") this.#ask(question, requestId);
    else if (type === "question_closed") this.question = null;
    else if (type === "effect") this.#move(effect);
    else if (type === "accepted") this.running.set(requestId, text);
    else if (type === "finished") this.#finish(update);
    else if (type === "text") this.provisional = { text: (this.provisional.text ?? "") + text };
    else if (type === "retracted") this.provisional = {};
    else if (type === "filler") this.provisional = { ...this.provisional, filler: text };
    else if (type === "handed_off" || type === "released") {
      this.isHandedOff = type === "handed_off";
      this.#add({ kind: "note", key: this.isHandedOff ? "handedOff" : "released" });
    }
  }

  /** Put first an action that is still open in another conversation. */
  carryOver(effect) {
    if (this.actions.has(effect.id)) return;
    this.#action(effect.id).earlier = effect;
    this.entries.unshift(this.entries.pop());
  }

  #add(entry) {
    this.entries.push(Object.assign(entry, { number: ++this.#count }));
    return entry;
  }

  #action(id) {
    if (!this.actions.has(id)) this.actions.set(id, this.#add({ kind: "action", id }));
    return this.actions.get(id);
  }

  #ask(question, requestId) {
    this.question = question;
    const entry = question.kind === "confirmation" ? this.#action(question.id) : this.entries.find((each) => each.question?.id === question.id);
    Object.assign(entry ?? this.#add({ kind: "question" }), { question, askedIn: requestId });
  }

  #move(effect) {
    const action = this.#action(effect.id);
    if (effect.revision < action.effect?.revision) return;
    action.effect = effect;
    action.wasReviewed ||= effect.state === "awaiting_review";
  }

  #message({ message, requestId, answers, restates, unsent }) {
    const turn = this.turn(requestId);
    if (!turn.isStored) this.entries = this.entries.filter((each) => !(each.isStandIn && each.requestId === requestId));
    turn.isStored = true;
    this.provisional = {};
    if (restates) return;
    if (this.actions.has(answers)) {
      this.#action(answers).answer = message.content;
    } else if (message.role === "tool") {
      this.#result(message, requestId, turn);
    } else if (message.status === "error") {
      // An action's card shows how it stands now, and a form shows its own errors.
      const isShown = (message.code.startsWith("TOOL_") && turn.hasAction) || (message.code === "INPUT_INVALID" && !turn.hasMessage);
      if (!isShown) this.#add({ kind: "error", error: { code: message.code, message: message.content } });
      turn.hasError = true;
    } else if (!(this.isHandedOff && message.content === "A person will answer you here.")) {
      // The question that follows our own sentences has its card.
      const content = unsent && message.content === `${unsent}\n\n${this.question?.message}` ? unsent : message.content;
      this.#speak({ kind: "message", ...message, content, unsent, requestId });
      turn[message.role === "user" ? "hasMessage" : "hasReply"] = true;
    }
  }

  /** Add a message. A reply goes before the question that its turn asked, so that the question stays last. */
  #speak(entry) {
    const last = this.entries.at(-1);
    this.#add(entry);
    if (entry.role === "assistant" && entry.requestId && last?.askedIn === entry.requestId) this.entries.splice(-2, 2, entry, last);
  }

  #result(message, requestId, turn) {
    if (!message.effectId) {
      if (message.content && ["succeeded", ...NOT_RUN].includes(message.state)) this.#add({ kind: "result", ...message, requestId });
      return;
    }
    const action = this.#action(message.effectId);
    if (message.isEarlier) {
      action.earlier = message;
    } else {
      Object.assign(action, { endedIn: requestId, endedAs: message.state, reason: NOT_RUN.includes(message.state) && message.content });
      turn.hasAction ||= message.state !== "blocked" || Boolean(message.content);
    }
  }

  #finish({ requestId, error = null }) {
    const text = this.running.get(requestId);
    this.running.delete(requestId);
    this.endings.set(requestId, error);
    this.provisional = {};
    if (!error || this.turn(requestId).isStored) return;
    // The call was refused or stopped before its turn stored anything. These entries stand in, unless the turn's own follow.
    if (text) this.#add({ kind: "message", role: "user", content: text, isStandIn: true, requestId });
    this.#add({ kind: "error", error, isStandIn: true, requestId });
  }
}
