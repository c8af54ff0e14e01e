// The public HTTP API. Paths are relative, so the console also works behind a path prefix.

/** JavaScript would round an integer past 2^53, so such a number is kept as its digits. */
export const parseExactly = (text) =>
  JSON.parse(text, (_, value, { source } = {}) => (/^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? source : value));

export class Api {
  constructor(base = "") {
    this.base = base;
  }

  async call(method, path, body, headers) {
    const response = await this.#send(method, path, body, headers);
    return response.status === 204 ? null : parseExactly(await response.text());
  }

  get(path, query = {}) {
    const given = Object.entries(query).filter(([, value]) => value);
    return this.call("GET", given.length ? `${path}?${new URLSearchParams(given)}` : path);
  }

  async *events(path, body) {
    const response = await this.#send("POST", path, body, { accept: "text/event-stream" });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", read; !(read = await reader.read()).done; ) {
      const lines = (rest + read.value).split("\n");
      rest = lines.pop();
      for (const line of lines) if (line.startsWith("data: ")) yield parseExactly(line.slice(6));
    }
  }

  async #send(method, path, body, headers = {}) {
    const isJson = body && !(body instanceof FormData);
    const response = await fetch(this.base + path, {
      method,
      headers: isJson ? { "content-type": "application/json", ...headers } : headers,
      body: isJson ? JSON.stringify(body) : body,
    }).catch(() => {
      throw new Error("The server cannot be reached.");
    });
    if (response.ok) return response;
    if (response.status === 401) dispatchEvent(new Event("signedout"));
    const refusal = await response.json().catch(() => null);
    throw new Error(refusal?.error?.message ?? `The server answered ${response.status}.`);
  }
}

export const newId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(6)), (byte) => byte.toString(16).padStart(2, "0")).join("");
