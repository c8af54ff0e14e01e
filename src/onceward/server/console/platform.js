// A platform's apps, their versions and environments, and an environment's live log.

import { Deliberate } from "./deliberate.js";
import { Badge, Empty, Loaded, LogLine, Problem, Table, Time, html, useAction, useEffect, useLoaded, useState } from "./ui.js";

const KEPT_ENTRIES = 1000;
export const pathOf = (appId, name) => `api/v2/apps/${appId}/environments/${name}`;

export function Apps({ api }) {
  const apps = useLoaded(() => api.get("api/v2/apps"), [], 5000);
  const row = (app) => [
    html`<a href="#/apps/${app.id}">${app.name}</a>`,
    html`<code>${app.id}</code>`,
    app.environments.map((each) => html`<div>${each.name} <${Badge} of=${each.status} /></div>`),
    app.newest,
  ];
  return html`<div class="page">
    <h2>Apps</h2>
    <${Loaded} from=${apps}>
      ${(found) =>
        found.length
          ? html`<${Table} label="Apps" head=${["Name", "App ID", "Environments", "Newest version"]} rows=${found.map(row)} />`
          : html`<${Empty}>No app yet. In a workspace, run <code>onceward package</code> and then <code>onceward deploy</code>.<//>`}
    <//>
  </div>`;
}

function Environment({ api, environment, reload }) {
  const { appId, name, status, version, previousVersion, description, error } = environment;
  // A rollback names the version that was shown. If someone else changes the version, the prompt closes.
  const [asked, setAsked] = useState();
  const isSure = asked?.version === version;
  const action = useAction();
  const rollBack = () =>
    action.run(async () => {
      await api.call("POST", `${pathOf(appId, name)}/rollback`, { version: asked.previousVersion }).finally(() => setAsked());
      await reload();
    });
  return html`<article class="card" aria-label=${name}>
    <header><h3>${name}</h3><${Badge} of=${status} /><small>Version ${version}</small></header>
    ${description && html`<p>${description}</p>`}
    ${error && html`<pre class="problem">${error}</pre>`}
    <div class="row">
      ${status !== "stopped" && html`<a class="button primary" href="#/apps/${appId}/${name}/chat">Open</a>`}
      <a class="button" href="#/apps/${appId}/${name}/logs">Logs</a>
      ${previousVersion && !isSure && html`<${Deliberate} key="ask ${version}" onClick=${() => setAsked({ version, previousVersion })}>Roll back…<//>`}
      ${isSure &&
      html`<${Deliberate} key="roll back" class="danger" disabled=${action.isBusy} onClick=${rollBack}>
          ${action.isBusy ? "Starting" : "Roll back to"} version ${asked.previousVersion}
        <//>
        <${Deliberate} key="keep" class="quiet" disabled=${action.isBusy} onClick=${() => setAsked()}>Keep ${version}<//>`}
    </div>
    <${Problem} error=${action.error} />
  </article>`;
}

export function HostedApp({ api, appId }) {
  const app = useLoaded(() => api.get(`api/v2/apps/${appId}`), [appId], 3000);
  const row = (version) => [
    version.number,
    html`<${Time} at=${version.createdAt} />`,
    html`<code>${version.sha256.slice(0, 12)}</code>`,
    app.data.environments.filter((each) => each.version === version.number).map((each) => each.name).join(", "),
  ];
  return html`<div class="page">
    <${Loaded} from=${app}>
      ${({ environments, versions }) => html`
        <h2>Environments</h2>
        <div class="grid">
          ${environments.map((each) => html`<${Environment} key=${each.name} api=${api} environment=${each} reload=${app.reload} />`)}
        </div>
        <h2>Versions</h2>
        <${Table} label="Versions" head=${["Version", "Deployed", "SHA-256", "In use by"]} rows=${versions.map(row)} />`}
    <//>
  </div>`;
}

export function Logs({ api }) {
  const earlier = useLoaded(() => api.get("logs"), []);
  const [later, setLater] = useState([]);
  useEffect(() => {
    if (!earlier.data) return;
    const source = new EventSource(`${api.base}notifications/message`);
    source.addEventListener("notification/message", ({ data }) => setLater((had) => [...had.slice(-KEPT_ENTRIES), JSON.parse(data)]));
    return () => source.close();
  }, [earlier.data]);
  return html`<div class="page">
    <h2>Live log</h2>
    <${Loaded} from=${earlier}>
      ${(entries) => html`<div class="card recent logs" role="log" aria-label="Log" tabindex="0">
        <div>
          ${!entries.length && !later.length && html`<${Empty}>Nothing has been logged.<//>`}
          ${[...entries, ...later].slice(-KEPT_ENTRIES).map((entry) => html`<${LogLine} entry=${entry} />`)}
        </div>
      </div>`}
    <//>
  </div>`;
}
