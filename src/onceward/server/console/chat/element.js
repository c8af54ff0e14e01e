// <onceward-chat>: the chat as a custom element, for any page. docs/widget.md lists its attributes.

import { Api, newId } from "../shared/api.js";
import { Deliberate } from "../shared/deliberate.js";
import { inBrowser } from "../shared/storage.js";
import { html, render, useLoaded, useMemo, useState } from "../shared/ui.js";
import { Words, WordsContext, useWords } from "../shared/words.js";
import { Chat } from "./chat.js";
import { Credentials, asGuest, fromUrl } from "./credentials.js";
import { useSession } from "./session.js";

const OWN_SERVER = new URL("../../../", import.meta.url).href;

// A constructed style sheet needs no `style-src` in the page's Content-Security-Policy.
const sheets = await Promise.all(
  ["../shared/base.css", "chat.css"].map(async (path) => new CSSStyleSheet().replace(await (await fetch(new URL(path, import.meta.url))).text())),
);

function Conversation({ api, id, userId, about, host }) {
  const words = useWords();
  const session = useSession(api, id, { userId, onAction: host.announce });
  host.use(session);
  if (session.error?.status === 401) return html`<p class="note" role="status">${words.say("signedOut")}</p>`;
  return html`<${Chat} session=${session} limits=${about}><div class="message assistant"><p>${words.say("greeting")}</p></div><//>`;
}

/** Continues the conversation that this browser last had, or else the user's latest. */
function ForUser({ api, userId, latest, about, host, heading, session }) {
  const words = useWords();
  const name = `session ${api.base} ${userId}`;
  const remembered = (id) => (inBrowser.set(name, id), id);
  const [own, setOwn] = useState(() => remembered(inBrowser.get(name) ?? latest ?? newId()));
  const id = session ?? own;
  return html`<header>
      <h2>${heading ?? words.text(about.name)}</h2>
      ${!session && html`<${Deliberate} class="quiet" onClick=${() => setOwn(remembered(newId()))}>${words.say("newConversation")}<//>`}
    </header>
    <${Conversation} key=${id} ...${{ api, id, userId, about, host }} />`;
}

function Widget({ api, renewals, replacements, locale, ...rest }) {
  // A renewed token can be another user's, so the server is asked again whom it stands for.
  const { data, error } = useLoaded(async () => {
    const paths = ["v1/me", "v1/about", "v1/tools", "v1/sessions?limit=1"];
    const [{ userId }, about, tools, { items }] = await Promise.all(paths.map((path) => api.get(path)));
    return { userId, about, tools, latest: items[0]?.id };
  }, [renewals]);
  const words = useMemo(() => new Words(replacements, locale, data?.tools), [replacements, locale, data]);
  return html`<${WordsContext.Provider} value=${words}>
    <section class="widget themed" aria-label=${rest.heading ?? words.say("chat")}>
      ${data && error?.status !== 401
        ? html`<${ForUser} key=${data.userId} api=${api} ...${data} ...${rest} />`
        : html`<p class="note" role="status">${error ? words.error(error) : words.say("connecting")}</p>`}
    </section>
  <//>`;
}

class OncewardChat extends HTMLElement {
  static observedAttributes = ["server", "token", "token-url", "session", "heading", "words", "lang"];
  #api;
  #connections = 0;
  #renewals = 0;
  #getToken;
  #words;
  #session;
  #host = {
    use: (session) => (this.#session = session),
    announce: (detail) => this.dispatchEvent(new CustomEvent("onceward-action", { detail, bubbles: true })),
  };

  constructor() {
    super();
    this.attachShadow({ mode: "open" }).adoptedStyleSheets = sheets;
    // A page can set a property before this element is defined, and that would hide the accessor.
    for (const name of ["getToken", "words"].filter((each) => Object.hasOwn(this, each))) {
      const value = this[name];
      delete this[name];
      this[name] = value;
    }
  }

  get getToken() {
    return this.#getToken;
  }

  set getToken(source) {
    this.#getToken = source;
    this.#update(true);
  }

  get words() {
    return this.#words ?? {};
  }

  set words(replacements) {
    this.#words = replacements;
    this.#update();
  }

  /** Send a message as the user. The promise is fulfilled once the server has taken it. */
  async send(text) {
    if (!this.#session) throw new Error("<onceward-chat> has not connected yet.");
    await this.#session.say(text);
  }

  connectedCallback() {
    this.#update(true);
  }

  disconnectedCallback() {
    this.#update(true);
  }

  attributeChangedCallback(name, before, value) {
    if (name === "words") this.#words = JSON.parse(value ?? "{}");
    if (name === "token" && before && value && this.#api) this.#api.credentials.token(before).catch(() => {});
    else if (before !== value) this.#update(["server", "token", "token-url"].includes(name));
  }

  /** Draw again once the page's script has set all that it is going to. A new source of tokens starts afresh. */
  #update(isNewCredential = false) {
    if (isNewCredential) {
      this.#api?.credentials.close();
      this.#api = this.#session = null;
    }
    queueMicrotask(() => render(this.isConnected ? this.#view() : null, this.shadowRoot));
  }

  #view() {
    const [heading, session] = ["heading", "session"].map((name) => this.getAttribute(name) || undefined);
    this.#api ??= this.#connect();
    return html`<${Widget} key=${this.#connections} api=${this.#api} renewals=${this.#renewals} host=${this.#host} replacements=${this.#words}
      locale=${this.closest("[lang]")?.lang.replace("_", "-") || undefined} ...${{ heading, session }} />`;
  }

  #connect() {
    const [server, token, tokenUrl] = ["server", "token", "token-url"].map((name) => this.getAttribute(name));
    const base = server ? new URL(server.replace(/\/?$/, "/"), document.baseURI).href : OWN_SERVER;
    const source = this.#getToken ?? (tokenUrl ? fromUrl(tokenUrl) : token === null ? asGuest(base) : () => this.getAttribute("token"));
    const onRenewed = () => {
      this.#renewals++;
      this.#update();
    };
    this.#connections++;
    return new Api(base, { credentials: new Credentials(source, onRenewed) });
  }
}

if (!customElements.get("onceward-chat")) customElements.define("onceward-chat", OncewardChat);
