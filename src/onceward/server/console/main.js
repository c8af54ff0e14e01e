// The console's entry point, which signs the user in and picks the view for the URL.

import { render } from "preact";
import { Api, newId } from "./api.js";
import { Chat } from "./chat.js";
import { useConversation } from "./conversation.js";
import { Inbox, useInbox } from "./inbox.js";
import { Overview } from "./overview.js";
import { Apps, HostedApp, Logs, pathOf } from "./platform.js";
import { Loaded, Problem, html, submitting, useAction, useEffect, useLoaded, useState, useStored } from "./ui.js";

const root = new Api();
const SIGNED_IN_MS = 12 * 3600 * 1000;

function useEvent(name, handle) {
  useEffect(() => {
    addEventListener(name, handle);
    return () => removeEventListener(name, handle);
  }, []);
}

const Frame = ({ crumbs = [], tabs = [], current, signOut, children }) =>
  html`<header class="top">
      <h1>
        <a href="#/"><img src="console/icon.svg" alt="" width="22" height="22" />Onceward</a>
        ${crumbs.map(([name, href]) => (href ? html`<a class="crumb" href=${href}>${name}</a>` : html`<span class="crumb">${name}</span>`))}
      </h1>
      <nav>
        ${tabs.map(
          ([name, href, count]) => html`<a href=${href} aria-current=${name.toLowerCase() === current ? "page" : undefined}>
            ${name}${count > 0 && html` <span class="badge warn">${count}</span>`}
          </a>`,
        )}
        ${signOut && html`<button class="quiet" onClick=${signOut}>Sign out</button>`}
      </nav>
    </header>
    <main>${children}</main>`;

/** The views of one app, whether the app is served alone or in a platform's environment. */
function Served({ base, home, view, crumbs, signOut }) {
  const [api] = useState(() => new Api(base));
  const [userId, setUserId] = useStored(`onceward user ${base}`, "console");
  const [sessionId, setSessionId] = useStored(`onceward session ${base}`, newId());
  const app = useLoaded(async () => ({ ...(await api.get("v1/app")), tools: await api.get("v1/tools") }), []);
  const conversation = useConversation(api, sessionId, userId);
  const inbox = useInbox(api);
  useEffect(() => {
    if (!conversation.isBusy) inbox.reload();
    if (!conversation.isBusy && view === "chat") conversation.stored.reload();
  }, [view, conversation.isBusy]);
  const tabs = [["Chat"], ["App"], ["Inbox", inbox.data?.count], ...(base ? [["Logs"]] : [])];
  const View = { app: Overview, inbox: Inbox }[view] ?? Chat;
  const who = { userId, setUserId, sessionId, setSessionId };
  return html`<${Frame} crumbs=${crumbs ?? (app.data ? [[app.data.name]] : [])} current=${view} signOut=${signOut}
    tabs=${tabs.map(([name, count]) => [name, home + name.toLowerCase(), count])}>
    ${base && view === "logs"
      ? html`<${Logs} api=${api} />`
      : html`<${Loaded} from=${app}>${(data) => html`<${View} app=${data} ...${{ api, who, conversation, inbox, home }} />`}<//>`}
  <//>`;
}

/** A ledger with no app has no conversations, so the inbox is its only view. */
function LedgerAlone({ name, signOut }) {
  const inbox = useInbox(root, false);
  return html`<${Frame} crumbs=${[[name]]} tabs=${[["Inbox", "#/inbox", inbox.data?.count]]} current="inbox" signOut=${signOut}>
    <${Inbox} api=${root} inbox=${inbox} />
  <//>`;
}

function SignIn({ onDone }) {
  const action = useAction();
  const signIn = (form) => action.run(() => root.call("POST", "v1/login", null, { "x-api-key": form.get("key").trim() }).then(onDone));
  return html`<${Frame}>
    <form class="card fields sign-in" onSubmit=${submitting(signIn)}>
      <h2>Sign in</h2>
      <label><span>Key</span><input name="key" type="password" required autofocus autocomplete="current-password" /></label>
      <${Problem} error=${action.error && new Error("That key was not accepted.")} />
      <button class="primary" disabled=${action.isBusy}>Sign in</button>
    </form>
  <//>`;
}

function Console({ isPlatform, needsKey, ledger }) {
  const [address, setAddress] = useState(location.hash);
  // Scripts cannot read the login cookie, so its expiry time is stored separately.
  const [until, setUntil] = useStored("onceward signed in until", "0");
  useEvent("hashchange", () => setAddress(location.hash));
  useEvent("signedout", () => setUntil("0"));
  if (needsKey && until < Date.now()) return html`<${SignIn} onDone=${() => setUntil(Date.now() + SIGNED_IN_MS)} />`;

  const signOut = needsKey && (() => root.call("DELETE", "v1/login").finally(() => setUntil("0")));
  const [first, appId, name, view = "chat"] = address.split("/").slice(1).filter((part) => /^[\w-]+$/.test(part));
  if (ledger) return html`<${LedgerAlone} name=${ledger} signOut=${signOut} />`;
  if (!isPlatform) return html`<${Served} base="" home="#/" view=${first ?? "chat"} signOut=${signOut} />`;
  const crumbs = appId ? [[appId, `#/apps/${appId}`]] : [];
  if (name) {
    const base = `${pathOf(appId, name)}/`;
    return html`<${Served} key=${base} base=${base} home="#/apps/${appId}/${name}/" view=${view} crumbs=${[...crumbs, [name]]} signOut=${signOut} />`;
  }
  return html`<${Frame} crumbs=${crumbs} signOut=${signOut}>
    ${appId ? html`<${HostedApp} key=${appId} api=${root} appId=${appId} />` : html`<${Apps} api=${root} />`}
  <//>`;
}

document.body.replaceChildren();
render(html`<${Console} ...${await root.get("console/site.json")} />`, document.body);
