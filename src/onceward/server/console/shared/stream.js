// Follows server-sent events, and connects again by itself. `EventSource` cannot send a token.

import { parseExactly } from "./api.js";

/** The server sends a comment every 15 s, so a longer silence means that the connection is dead. */
const SILENCE_MS = 40_000;
const LONGEST_PAUSE_MS = 5000;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const shown = () => new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));

/**
 * Call `hear` with each batch of events, until the returned function is called. `pathOf` gives the path for each attempt.
 *
 * Besides the server's events there are `opened`, `closed`, and `lost`, which has the `error` of a failed attempt.
 * A hidden tab gives up its connection, because a browser keeps only six open to one host.
 */
export function follow(api, pathOf, hear) {
  let isStopped = false;
  let attempt;
  const tell = (events) => isStopped || hear(events);
  const onHidden = () => document.hidden && attempt?.abort();
  document.addEventListener("visibilitychange", onHidden);
  (async () => {
    for (let pause = 0; !isStopped; await sleep(pause * (0.5 + Math.random() / 2))) {
      while (document.hidden) await shown();
      if (isStopped) return;
      attempt = new AbortController();
      const began = Date.now();
      try {
        await read(api, pathOf(), attempt, tell);
        tell([{ type: "closed" }]);
      } catch (error) {
        tell([document.hidden ? { type: "closed" } : { type: "lost", error }]);
      }
      pause = Date.now() - began > LONGEST_PAUSE_MS ? 200 : Math.min(2 * pause + 200, LONGEST_PAUSE_MS);
    }
  })();
  return () => {
    isStopped = true;
    attempt?.abort();
    document.removeEventListener("visibilitychange", onHidden);
  };
}

async function read(api, path, attempt, tell) {
  const unlessSilent = (promise) => {
    const timer = setTimeout(() => attempt.abort(), SILENCE_MS);
    return promise.finally(() => clearTimeout(timer));
  };
  const response = await unlessSilent(api.send("GET", path, { signal: attempt.signal }));
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  tell([{ type: "opened" }]);
  for (let rest = "", chunk; !(chunk = await unlessSilent(reader.read())).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    const events = lines.flatMap((line) => (line === ": ready" ? { type: "ready" } : line.startsWith("data: ") ? parseExactly(line.slice(6)) : []));
    if (events.length) tell(events);
  }
}
