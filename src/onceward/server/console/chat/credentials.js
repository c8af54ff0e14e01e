// The token of the widget's user, which is renewed before it ends.

import { Api, RequestError } from "../shared/api.js";
import { inBrowser } from "../shared/storage.js";

/** Return when a token ends, in milliseconds since 1970, or NaN if it does not say. */
function endOf({ token, expiresAt }) {
  try {
    return expiresAt ? Date.parse(expiresAt) : JSON.parse(atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"))).exp * 1000;
  } catch {
    return NaN;
  }
}

export class Credentials {
  #current;
  #fetching;
  #timer;

  /** `source` gives a token, or an object with `token` and perhaps `expiresAt`. `onRenewed` hears of each token after the first. */
  constructor(source, onRenewed) {
    Object.assign(this, { source, onRenewed });
  }

  /** Return a token. If the server has `refused` the current one, get another. */
  async token(refused) {
    if (!this.#current || this.#current === refused) await (this.#fetching ??= this.#renew().finally(() => (this.#fetching = null)));
    return this.#current;
  }

  close() {
    clearTimeout(this.#timer);
    this.source = () => this.#current;
  }

  async #renew() {
    const given = await this.source();
    const next = typeof given === "string" ? { token: given } : given;
    if (!next?.token) throw new RequestError(401);
    const isRenewal = this.#current && this.#current !== next.token;
    clearTimeout(this.#timer);
    const halfLife = Math.min((endOf(next) - Date.now()) / 2, 86_400_000);
    // If this renewal fails, the next request that is refused tries again.
    if (halfLife > 500 && this.#current !== next.token) this.#timer = setTimeout(() => this.token(next.token).catch(() => {}), halfLife);
    this.#current = next.token;
    if (isRenewal) this.onRenewed();
  }
}

/** A source that asks the page's own site, with its cookies. */
export const fromUrl = (url) => async () => {
  const response = await fetch(url, { cache: "no-store" }).catch(() => Promise.reject(new RequestError(0)));
  if (!response.ok) throw new RequestError(response.status < 500 ? 401 : response.status);
  return response.json().catch(() => null);
};

/** A source that stays the same guest in this browser for as long as the server renews that guest's token. */
export const asGuest = (base) => async () => {
  const [api, name] = [new Api(base, { credentials: { token: () => null } }), `guest ${base}`];
  const known = inBrowser.get(name);
  const create = (headers) => api.call("POST", "v1/guests", null, headers);
  const renewed = known && (await create({ authorization: `Bearer ${known}` }).catch((error) => (error.status === 401 ? null : Promise.reject(error))));
  const guest = renewed ?? (await create());
  inBrowser.set(name, guest.token);
  return guest;
};
