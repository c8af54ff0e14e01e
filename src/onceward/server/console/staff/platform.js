// A platform's apps, with their versions and environments.

import { Deliberate } from "../shared/deliberate.js";
import { html, useAction, useLoaded, useState } from "../shared/ui.js";
import { Badge, Time } from "../shared/values.js";
import { Empty, Loaded, Problem, Table } from "./parts.js";

export const pathOf = (appId, name) => `api/v2/apps/${appId}/environments/${name}`;

export function Apps({ api }) {
  const apps = useLoaded(() => api.get("api/v2/apps"), [], 5000);
  const row = (app) => [
    app.id,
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

const named = ({ number, description }) => `Version ${number}${description && `: ${description}`}`;

/** Asks which version to return to. The request names the version that was shown, so two admins who agree roll back once. */
function Rollback({ api, environment: { appId, name, version, previousVersion }, others, onDone }) {
  const [wanted, setWanted] = useState(previousVersion ?? others[0].number);
  const action = useAction();
  const verb = wanted < version ? "Roll back" : "Move";
  const move = () => action.run(() => api.call("POST", `${pathOf(appId, name)}/rollback`, { version: wanted }).then(onDone));
  return html`<label class="field"><span>Version to run in ${name}</span>
      <select value=${wanted} disabled=${action.isBusy} onChange=${({ target }) => setWanted(Number(target.value))}>
        ${others.map((each) => html`<option value=${each.number}>${named(each)}</option>`)}
      </select>
    </label>
    <div class="row">
      <${Deliberate} key=${wanted} class="danger" disabled=${action.isBusy} onClick=${move}>${action.isBusy ? "Starting" : `${verb} to`} version ${wanted}<//>
      <button class="quiet" disabled=${action.isBusy} onClick=${onDone}>Keep ${version}</button>
    </div>
    <${Problem} error=${action.error} />`;
}

function Environment({ api, environment, versions, reload }) {
  const { appId, name, status, version, previousVersion, description, error } = environment;
  const others = versions.filter((each) => each.number !== version);
  // If someone else changes the version meanwhile, the question closes.
  const [askedAt, setAskedAt] = useState();
  const onDone = () => reload().then(() => setAskedAt());
  return html`<article class="card" aria-label=${name}>
    <header><h3>${name}</h3><${Badge} of=${status} /></header>
    <p>${named(versions.find((each) => each.number === version))}</p>
    ${description && html`<p class="about">${description}</p>`}
    ${error && html`<pre class="problem">${error}</pre>`}
    <div class="row">
      ${status !== "stopped" && html`<a class="button primary" href="#/apps/${appId}/${name}/chat">Open</a>`}
      <a class="button" href="#/apps/${appId}/${name}/logs">Logs</a>
      ${others.length > 0 && askedAt !== version &&
      html`<${Deliberate} key=${version} onClick=${() => setAskedAt(version)}>${previousVersion ? "Roll back…" : "Change version…"}<//>`}
    </div>
    ${askedAt === version && html`<${Rollback} ...${{ api, environment, others, onDone }} />`}
  </article>`;
}

export function HostedApp({ api, appId }) {
  const app = useLoaded(() => api.get(`api/v2/apps/${appId}`), [appId], 3000);
  const row = (version) => [
    version.number,
    version.number,
    version.description,
    html`<${Time} at=${version.createdAt} />`,
    html`<code>${version.sha256.slice(0, 12)}</code>`,
    app.data.environments.filter((each) => each.version === version.number).map((each) => each.name).join(", "),
  ];
  return html`<div class="page">
    <${Loaded} from=${app}>
      ${({ environments, versions }) => html`
        <h2>Environments</h2>
        <div class="grid">
          ${environments.map((each) => html`<${Environment} key=${each.name} api=${api} environment=${each} versions=${versions} reload=${app.reload} />`)}
        </div>
        <h2>Versions</h2>
        <${Table} label="Versions" head=${["Version", "Description", "Deployed", "SHA-256", "In use by"]} rows=${versions.map(row)} />`}
    <//>
  </div>`;
}
