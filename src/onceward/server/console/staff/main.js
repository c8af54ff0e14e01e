// The console's entry point, which signs the person in and picks the view for the URL.

import { Api } from "../shared/api.js";
import { inBrowser } from "../shared/storage.js";
import { html, render, submitting, useAction, useEffect, useLoaded, useMemo, useRef, useState } from "../shared/ui.js";
import { Frame } from "./frame.js";
import { Field, Loaded, Problem } from "./parts.js";
import { Apps, HostedApp, pathOf } from "./platform.js";
import { Served } from "./served.js";

const SIGNED_IN_MS = 12 * 3600 * 1000;

/** Return the parts of the URL's fragment, which looks like `#/actions/ID?name=value`. */
function useAddress() {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => addEventListener("hashchange", () => setHash(location.hash)), []);
  const [path, search = ""] = hash.split("?");
  return { parts: path.split("/").slice(1).filter((part) => /^[\w-]+$/.test(part)), query: Object.fromEntries(new URLSearchParams(search)) };
}

function SignIn({ base, isPlatform, hasLapsed, onDone, onBack }) {
  const action = useAction();
  async function signIn(form) {
    const key = form.get("key").trim();
    const refused = new Error("That key was not accepted.");
    if (!/^[!-~]+$/.test(key)) throw refused;
    await new Api(base).call("POST", "v1/login", null, { "x-api-key": key }).catch((error) => Promise.reject(error.status === 401 ? refused : error));
    onDone();
  }
  return html`<${Frame}>
    <form class="card fields sign-in" onSubmit=${submitting((form) => action.run(() => signIn(form)))}>
      <h2>Sign in</h2>
      ${hasLapsed && html`<p class="warning">You have been signed out. What you were writing is kept.</p>`}
      <${Field} label="Key" name="key" type="password" required autofocus autocomplete="current-password" />
      <small>${isPlatform && !base ? "Give the platform's key. Staff sign in at the address of their own app." : "Give your personal key, or the server's."}</small>
      <${Problem} error=${action.error} />
      <div class="row"><button class="primary">Sign in</button>${onBack && html`<button type="button" class="quiet" onClick=${onBack}>Back</button>`}</div>
    </form>
  <//>`;
}

function Console({ isPlatform, needsKey, ledger }) {
  const { parts, query } = useAddress();
  // Scripts cannot read the login cookie, so when it ends is stored separately.
  const [login, setLogin] = useState(() => ({ isIn: !needsKey || inBrowser.get("signed in until") > Date.now() }));
  const latest = useRef(login);
  const become = (next) => {
    latest.current = next;
    inBrowser.set("signed in until", next.isIn ? Date.now() + SIGNED_IN_MS : null);
    setLogin(next);
  };
  const [, appId, environment, ...inner] = isPlatform ? parts : [];
  const base = environment ? `${pathOf(appId, environment)}/` : "";
  // A request that was under way at a sign-out is refused late, which says nothing of the next login.
  const onUnauthorized = () => latest.current === login && become({ hasLapsed: true });
  const api = useMemo(() => new Api(base, { onUnauthorized }), [base, login]);
  if (!login.isIn) {
    const onDone = () => become({ isIn: true });
    return html`<${SignIn} ...${{ base, isPlatform, onDone }} hasLapsed=${login.hasLapsed} onBack=${!needsKey && onDone} />`;
  }

  const signOut = async () => {
    // An environment that has stopped cannot answer, and the platform itself then does.
    await api.call("DELETE", "v1/login").catch((error) => (base && error.code && error.status !== 401 ? new Api().call("DELETE", "v1/login") : Promise.reject(error)));
    become({});
  };
  const account = { needsKey, signOut, signIn: () => become({}) };
  if (!isPlatform) return html`<${Served} home="#/" ...${{ api, parts, query, account, ledger }} />`;
  const crumbs = appId ? [[appId, `#/apps/${appId}`]] : [];
  if (environment) {
    return html`<${Served} key=${base} home="#/apps/${appId}/${environment}/" parts=${inner} crumbs=${[...crumbs, [environment]]} ...${{ api, query, account }} />`;
  }
  return html`<${Frame} crumbs=${crumbs} account=${account}>${appId ? html`<${HostedApp} key=${appId} ...${{ api, appId }} />` : html`<${Apps} api=${api} />`}<//>`;
}

function Site() {
  const site = useLoaded(() => new Api().get("console/site.json"), []);
  return html`<${Loaded} from=${site}>${(data) => html`<${Console} ...${data} />`}<//>`;
}

document.body.replaceChildren();
render(html`<${Site} />`, document.body);
