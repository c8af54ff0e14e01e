// The bar at the top of every view.

import { html, useAction } from "../shared/ui.js";

function Account({ account, me }) {
  const leaving = useAction();
  const hasSignedIn = account.needsKey || me?.name;
  return html`<div class="account">
    ${me?.name && html`<small>${me.name}, ${me.kind}</small>`}
    <button class="quiet" onClick=${hasSignedIn ? () => leaving.run(account.signOut) : account.signIn}>${hasSignedIn ? "Sign out" : "Sign in"}</button>
    ${leaving.error && html`<p class="problem" role="alert">You are still signed in. ${leaving.error.message}</p>`}
  </div>`;
}

/** Each of `crumbs` is a name and perhaps a link. Each of `tabs` is a name, a link, and perhaps a count. */
export const Frame = ({ crumbs = [], tabs = [], current, account, me, children }) =>
  html`<header class="top">
      <h1>
        <a href=${me?.name ? tabs[0]?.[1] : "#/"}><img src="console/icon.svg" alt="" width="22" height="22" /><span>Onceward</span></a>
        ${crumbs.map(([name, href]) => (href && !me?.name ? html`<a class="crumb" href=${href}>${name}</a>` : html`<span class="crumb">${name}</span>`))}
      </h1>
      ${tabs.length > 0 &&
      html`<nav>
        ${tabs.map(
          ([name, href, count]) => html`<a href=${href} aria-current=${name.toLowerCase() === current ? "page" : undefined}>
            ${name}${count > 0 && html` <span class="badge warn">${count.toLocaleString()}</span>`}
          </a>`,
        )}
      </nav>`}
      ${account && html`<${Account} ...${{ account, me }} />`}
    </header>
    <main>${children}</main>`;
