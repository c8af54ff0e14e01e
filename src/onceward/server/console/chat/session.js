// One session: its conversation, the connection that keeps that current, and the calls that its user can make.

import { newId, withQuery } from "../shared/api.js";
import { follow } from "../shared/stream.js";
import { useEffect, useMemo, useRedraw } from "../shared/ui.js";
import { Conversation, OPEN } from "./conversation.js";

class Session {
  conversation = new Conversation();
  /** Whether the conversation is up to date. While it is not, nothing can be answered. */
  isLive = false;
  /** Whether the conversation has ever been up to date. */
  isLoaded = false;
  /** Why the last attempt to connect failed. */
  error = null;
  /** The entry of the action that moved most recently while the page was open. */
  news = null;
  #uploads = new WeakMap();
  #waiting = new Map();

  constructor(api, id, userId, invokeWith) {
    Object.assign(this, { api, id, userId, invokeWith, path: `v1/sessions/${id}` });
  }

  get isBusy() {
    return this.conversation.running.size > 0;
  }

  /** Follow the stream until the returned function is called. */
  open(onChange, onAction) {
    const pathOf = () => withQuery(`${this.path}/stream`, { userId: this.userId, after: this.conversation.lastId });
    if (this.userId) this.#carryOver().then(onChange, () => {}); // If this fails, the next reply still tells of their outcomes.
    return follow(this.api, pathOf, (updates) => {
      for (const update of updates) this.#hear(update, onAction);
      onChange();
    });
  }

  /** Show the user's actions that are still open in other conversations, so that a new conversation does not hide them. */
  async #carryOver() {
    const { items } = await this.api.get("v1/effects", { userId: this.userId });
    const isElsewhere = (effect) => effect.sessionId && effect.sessionId !== this.id && !effect.sagaId;
    for (const effect of items) if (OPEN.includes(effect.state) && isElsewhere(effect)) this.conversation.carryOver(effect);
  }

  #hear(update, onAction) {
    const { type, effect, requestId } = update;
    if (type === "ready") Object.assign(this, { isLive: true, isLoaded: true, error: null });
    else if (type === "cleared") Object.assign(this, { conversation: new Conversation(), news: null });
    else if (type === "closed" || type === "lost") {
      Object.assign(this, { isLive: false, error: update.error ?? this.error });
      this.conversation.provisional = {};
    } else this.conversation.apply(update);
    if (type === "finished") this.#waiting.get(requestId)?.();
    if (type === "effect" && this.isLoaded) {
      this.news = { action: this.conversation.actions.get(effect.id), isUnasked: !this.isBusy };
      onAction?.(effect);
    }
  }

  /** Have the server take a call, which then runs whether or not this page stays. A repeat with the same id adds nothing. */
  async #call(name, body, requestId = newId()) {
    await this.api.call("POST", `${this.path}/${name}`, { ...body, userId: this.userId, requestId }, { prefer: "respond-async" });
    return requestId;
  }

  /** Make a call, and return its error, or null, once the stream says that it has finished. */
  async #finished(name, body) {
    const requestId = await this.#call(name, body);
    if (!this.conversation.endings.has(requestId)) await new Promise((resolve) => this.#waiting.set(requestId, resolve));
    this.#waiting.delete(requestId);
    return this.conversation.endings.get(requestId);
  }

  async say(message, files = [], requestId) {
    if (files.some((file) => !this.#uploads.has(file))) {
      const form = new FormData();
      for (const file of files) form.append("files", file);
      const kept = await this.api.call("POST", withQuery(`${this.path}/attachments`, { userId: this.userId }), form);
      files.forEach((file, position) => this.#uploads.set(file, kept[position].id));
    }
    await this.#call("chat", { message, attachments: files.map((file) => this.#uploads.get(file)) }, requestId);
  }

  /** Start a tool, or give it what it lacks. Throws if the server refuses the values. */
  async invoke(tool, values = {}) {
    const error = await this.#finished("invoke", { tool, arguments: values, ...this.invokeWith });
    if (error?.code === "INPUT_INVALID") throw error;
  }

  select(selectionId, choice) {
    return this.#finished("select", { selectionId, choice });
  }

  confirm(confirmationId, approve) {
    return this.#finished("confirm", { confirmationId, approve });
  }

  /** Stop the reply that is being written, or drop the question that waits. An action that has started runs on. */
  stop() {
    return this.api.call("POST", `${this.path}/cancel`, { userId: this.userId });
  }

  /** Withdraw an action that has not been sent, and return whether that was in time. */
  async cancelAction(id) {
    return (await this.api.call("POST", `v1/effects/${id}/cancel`, { userId: this.userId, by: this.userId })).state === "cancelled";
  }
}

/** Return a session that is kept current for as long as the component is shown. Staff give no `userId`. */
export function useSession(api, id, { userId, invokeWith, onAction } = {}) {
  const redraw = useRedraw();
  const session = useMemo(() => new Session(api, id, userId, invokeWith), [api, id, userId]);
  useEffect(() => session.open(redraw, onAction), [session]);
  return session;
}
