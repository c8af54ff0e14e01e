// A client for the public HTTP API.

/** JavaScript would round an integer past 2^53, so such a number is kept as its digits. */
export const parseExactly = (text) =>
  JSON.parse(text, (_, value, { source } = {}) => (/^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? source : value));

export const newId = () => Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) => byte.toString(16).padStart(2, "0")).join("");

/** Add to a path the entries of `query` that have a value. */
export function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value);
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

/** A request that was refused, or had no answer. `status` is then 0, and the server may or may not have acted. */
export class RequestError extends Error {
  constructor(status, { code, message, details } = {}) {
    super(message ?? (status ? `The server answered ${status}.` : "The server cannot be reached."));
    Object.assign(this, { status, code, details });
    this.isUnreachable = !code && (status === 0 || status >= 500);
  }
}

const unreachable = () => Promise.reject(new RequestError(0));

export class Api {
  /** `credentials` gives a user's token. Without them, requests carry the console's cookie. */
  constructor(base = "", { credentials, onUnauthorized } = {}) {
    Object.assign(this, { base, credentials, onUnauthorized });
  }

  get(path, query) {
    return this.call("GET", withQuery(path, query));
  }

  async call(method, path, body, headers) {
    const text = await (await this.send(method, path, { body, headers })).text().catch(unreachable);
    return text ? parseExactly(text) : null;
  }

  /** Return the response, or throw a `RequestError`. A token that is refused is replaced once. */
  async send(method, path, request) {
    const token = await this.credentials?.token();
    let response = await this.#fetch(method, path, request, token);
    if (response.status === 401 && token) response = await this.#fetch(method, path, request, await this.credentials.token(token));
    if (response.ok) return response;
    if (response.status === 401) this.onUnauthorized?.();
    throw new RequestError(response.status, (await response.json().catch(() => null))?.error);
  }

  #fetch(method, path, { body, headers, signal }, token) {
    const isJson = body && !(body instanceof FormData);
    return fetch(this.base + path, {
      method,
      signal,
      credentials: this.credentials ? "omit" : "same-origin",
      headers: { ...(isJson && { "content-type": "application/json" }), ...(token && { authorization: `Bearer ${token}` }), ...headers },
      body: isJson ? JSON.stringify(body) : body,
    }).catch(unreachable);
  }
}
