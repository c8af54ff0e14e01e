// Starts a job, and returns a step function. Given the parent's reply to a call, the step function
// settles that call's promise. It returns the job's outcome once there is one, and null until then.
(text) => {
  const { send } = globalThis;
  const { parse, stringify } = JSON;
  delete globalThis.send;
  const job = parse(text);
  const waiting = new Map();
  let calls = 0;
  let outcome;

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
  // JSON would write NaN as null and has no BigInt, so both are sent as strings.
  const exactly = (_, value) =>
    typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value)) ? String(value) : value;
  class ToolError extends Error {}
  // JSON would write a function, promise or generator as {} or leave it out. The call would then
  // look successful, though the work may never have been done.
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
        outcome = stringify({ result: result ?? null }, finished);
      } catch (error) {
        outcome = stringify(error instanceof Unfinished ? { error: error.message } : { unusable: String(error) });
      }
    } catch (error) {
      // QuickJS throws null when it has no memory left to make an error with.
      const reason = error === null ? "out of memory" : shown(error);
      outcome = stringify(error instanceof ToolError ? { refusal: error.message } : { error: reason });
    }
  })();

  return (line) => {
    if (line) {
      const { id, result, error } = parse(line);
      const { resolve, reject } = waiting.get(id);
      waiting.delete(id);
      error ? reject(new Error(error)) : resolve(result);
    }
    // A call that was not awaited must still finish before the job does.
    return waiting.size ? null : (outcome ?? stringify({ error: "it awaits what can never happen" }));
  };
}
