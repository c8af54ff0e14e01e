// An environment's log, as the replica that answers holds it.

import { follow } from "../shared/stream.js";
import { html, useEffect, useFollowsEnd, useState } from "../shared/ui.js";
import { Empty, Field, LogLine } from "./parts.js";

const KEPT_ENTRIES = 2000;
const LEVELS = ["DEBUG", "INFO", "WARNING", "ERROR"];

/** Return the entries, and why they are not live if they are not. The stored ones are read at each attempt to connect, so none is missed. */
function useLog(api) {
  const [log, setLog] = useState({});
  useEffect(() => {
    const add = (more) =>
      setLog((before) => {
        const entries = new Map([...(before.entries ?? []), ...more].map((entry) => [JSON.stringify(entry), entry]));
        return { ...before, entries: [...entries.values()].sort((a, b) => new Date(a.timestamp) - new Date(b.timestamp)).slice(-KEPT_ENTRIES) };
      });
    return follow(api, () => "notifications/message", (events) => {
      const { type, error } = events[0];
      if (!type) return add(events);
      if (type !== "closed") api.get("logs").then(add, () => {});
      setLog((before) => ({ ...before, isStopped: type !== "opened", error }));
    });
  }, [api]);
  return log;
}

export function Logs({ api }) {
  const { entries, isStopped, error } = useLog(api);
  const [least, setLeast] = useState(0);
  const [sought, setSought] = useState("");
  const box = useFollowsEnd();
  const rank = ({ level }) => (LEVELS.includes(level) ? LEVELS.indexOf(level) : LEVELS.length);
  const shown = entries?.filter((entry) => rank(entry) >= least && `${entry.logger} ${entry.message}`.toLowerCase().includes(sought.toLowerCase()));
  return html`<div class="page">
    <h2>Log</h2>
    <div class="filters">
      <label class="field"><span>Lowest level</span>
        <select onChange=${({ target }) => setLeast(Number(target.value))}>${LEVELS.map((level, n) => html`<option value=${n}>${level}</option>`)}</select>
      </label>
      <${Field} label="Containing" type="search" onInput=${({ target }) => setSought(target.value)} />
    </div>
    <div class="card logs" ref=${box} role="log" aria-label="Log" tabindex="0">
      ${shown?.map((entry) => html`<${LogLine} entry=${entry} />`)}
      ${shown?.length === 0 && html`<${Empty}>${entries.length ? "No entry matches." : "Nothing has been logged."}<//>`}
    </div>
    <p class=${isStopped ? "warning" : "about"} role="status">
      ${isStopped ? `The log has stopped. ${error?.status ? `${error.message} ` : ""}Trying again…` : entries && "New entries appear as they are written."}
    </p>
  </div>`;
}
