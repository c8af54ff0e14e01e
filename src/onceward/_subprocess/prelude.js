// Starts a job, and gives the function that steps it: that settles one call to the parent, if
// given its reply, and returns the job's ending once there is one.
(text) => {
  const { send } = globalThis;
  const { parse, stringify } = JSON;
  delete globalThis.send;
  const job = parse(text);
  const waiting = new Map();
  let calls = 0;
  let ending;

  const call = (name, ...args) =>
    new Promise((resolve, reject) => {
      send(stringify({ call: name, id: ++calls, args }, refuseNonFinite));
      waiting.set(calls, { resolve, reject });
    });
  const refuseNonFinite = (_, value) => {
    if (typeof value !== "number" || Number.isFinite(value)) return value;
    throw new TypeError(`${value} is not a number that JSON can hold.`);
  };
  const shown = (part) =>
    typeof part === "object" && !(part instanceof Error) ? stringify(part) : String(part);
  const logger = (level) => (...parts) =>
    send(stringify({ log: level, text: parts.map(shown).join(" ") }));
  // JSON would write NaN as null, and has no BigInt.
  const exactly = (_, value) =>
    typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value)) ? String(value) : value;
  class ToolError extends Error {}
  // JSON would write each of these as {} or leave it out, though its work may never be done.
  const isUnfinished = (value) =>
    typeof value === "function" || typeof value?.then === "function" || typeof value?.next === "function";
  class Unfinished extends Error {}
  const finished = (key, value) => {
    if (isUnfinished(value)) throw new Unfinished("it returned a promise, generator or function that had not run to its end");
    return exactly(key, value);
  };

  const memory = {};
  for (const verb of ["get", "set", "delete"]) {
    memory[`${verb}_content`] = memory[`${verb}Content`] = (...args) => call(`${verb}_content`, ...args);
  }
  Object.assign(globalThis, {
    ...Object.fromEntries(job.parameters.map((name) => [`$${name}`, undefined])),
    ...Object.fromEntries(Object.entries(job.arguments).map(([name, value]) => [`$${name}`, value])),
    env: job.env,
    $env: job.env,
    context: job.context,
    memory,
    ToolError,
    console: {
      debug: logger("DEBUG"),
      log: logger("INFO"),
      info: logger("INFO"),
      warn: logger("WARNING"),
      error: logger("ERROR"),
    },
    async fetch(url, { method, headers, body } = {}) {
      const reply = await call("fetch", String(url), method, headers, body);
      return {
        status: reply.status,
        ok: reply.status >= 200 && reply.status < 300,
        headers: { get: (name) => reply.headers[name.toLowerCase()] ?? null },
        text: async () => reply.text,
        json: async () => parse(reply.exact ?? reply.text),
      };
    },
  });

  const AsyncFunction = (async () => {}).constructor;
  (async () => {
    try {
      const result = await new AsyncFunction(job.code)();
      try {
        ending = stringify({ result: result ?? null }, finished);
      } catch (error) {
        ending = stringify(error instanceof Unfinished ? { error: error.message } : { unusable: String(error) });
      }
    } catch (error) {
      // QuickJS throws null when it has no memory left to make an error with.
      const reason = error === null ? "out of memory" : shown(error);
      ending = stringify(error instanceof ToolError ? { refusal: error.message } : { error: reason });
    }
  })();

  return (line) => {
    if (line) {
      const { id, result, error } = parse(line);
      const { resolve, reject } = waiting.get(id);
      waiting.delete(id);
      error ? reject(new Error(error)) : resolve(result);
    }
    // A call that was not awaited is still seen to its end.
    return waiting.size ? null : (ending ?? stringify({ error: "it awaits what can never happen" }));
  };
}
