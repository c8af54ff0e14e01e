// The app view: the app's agents, a form for each tool, and this user's memory records.

import { pointersOf } from "../shared/fields.js";
import { SchemaForm } from "../shared/form.js";
import { html, useLoaded, useState } from "../shared/ui.js";
import { Badge } from "../shared/values.js";
import { Empty, Json, Loaded } from "./parts.js";

const COLOUR = /^(#[0-9a-f]{3,8}|[a-z]+|(rgba?|hsla?|linear-gradient)\([\w\s#%,.]*\))$/i;

function Icon({ icon, name }) {
  const background = COLOUR.test(icon?.color ?? "") ? icon.color : undefined;
  return html`<span class="icon ${icon?.type ?? "icon"}" style=${{ background }} aria-hidden="true" title=${icon?.name}>
    <span>${[...name][0].toUpperCase()}</span>
  </span>`;
}

function Tools({ names, app, chosen, choose }) {
  const declared = [...(app.config.agents ?? []).flatMap((agent) => agent.tools), ...app.config.tools];
  return html`<ul class="tools">
    ${app.tools.filter((tool) => names.includes(tool.name)).map(
      (tool) => html`<li>
        <button aria-pressed=${tool.name === chosen} onClick=${() => choose(tool.name)}>
          <${Icon} name=${tool.name} icon=${declared.find((each) => each.name === tool.name)?.icon} />
          <code>${tool.name}</code>
          ${tool.review && html`<${Badge} of="review" />`}
          ${tool.handoff && html`<${Badge} of="hand-off" />`}
          <${Badge} of=${tool.effect} />
        </button>
      </li>`,
    )}
  </ul>`;
}

function AgentNode({ agent, ...rest }) {
  const icon = rest.app.config.agents?.find((each) => each.name === agent.name)?.icon;
  const role = agent.isLead ? (rest.app.agents.length > 1 ? "Orchestrator" : "Agent") : "Worker";
  return html`<div class="card node">
    <header>
      <${Icon} name=${agent.name} icon=${icon ?? (agent.isLead ? rest.app.config.appIcon : null)} />
      <h3>${agent.name}</h3>
      <small>${role}${agent.isCode && ", in code"}</small>
    </header>
    ${agent.description && html`<p>${agent.description}</p>`}
    <${Tools} names=${agent.tools} ...${rest} />
  </div>`;
}

function Diagram(props) {
  const { agents, tools } = props.app;
  const [lead, ...workers] = agents;
  const others = tools.map((tool) => tool.name).filter((name) => agents.every((agent) => !agent.tools.includes(name)));
  return html`<div class="diagram">
    <${AgentNode} agent=${lead} ...${props} />
    ${workers.length > 0 && html`<ul class="workers">${workers.map((agent) => html`<li><${AgentNode} agent=${agent} ...${props} /></li>`)}</ul>`}
    ${others.length > 0 && html`<div class="card node"><h3>For the host only</h3><${Tools} names=${others} ...${props} /></div>`}
  </div>`;
}

function Store({ api, store, speaker }) {
  const query = { userId: speaker.userId, sessionId: speaker.sessionId };
  // A store with a namespace has no record for a conversation that lacks the namespace's context. That is no fault.
  const absent = (error) => (error.code === "INPUT_INVALID" ? { why: error.message.replace("this request", "this conversation") } : Promise.reject(error));
  const record = useLoaded(() => api.get(`v1/memory/${encodeURIComponent(store.name)}`, query).catch(absent), [speaker.sessionId]);
  return html`<div class="card">
    <h3>${store.name} <${Badge} of=${store.scope} /></h3>
    <${Loaded} from=${record}>${({ data, why }) => (data ? html`<${Json} value=${data} />` : html`<${Empty}>${why ?? "Nothing is stored."}<//>`)}<//>
  </div>`;
}

export function AppView({ api, app, speaker, home }) {
  const [chosen, choose] = useState(app.tools[0]?.name);
  const tool = app.tools.find((each) => each.name === chosen);
  async function invoke(values) {
    const { error } = await api.call("POST", `v1/sessions/${speaker.sessionId}/invoke`, { userId: speaker.userId, tool: chosen, arguments: values });
    if (error?.code === "INPUT_INVALID") throw error;
    location.hash = `${home}chat`;
  }
  return html`<div class="page columns">
    <section><h2>Agents and tools</h2><${Diagram} app=${app} chosen=${chosen} choose=${choose} /></section>
    <section>
      <h2>Invoke a tool</h2>
      ${tool
        ? html`<div class="card">
            <h3>${tool.name} <${Badge} of=${tool.effect} /></h3>
            <p>${tool.description}</p>
            <${SchemaForm} key=${chosen} schema=${tool.inputSchema} pointers=${pointersOf(tool.inputSchema)}
              action="Invoke in the chat" onSubmit=${invoke} />
          </div>`
        : html`<${Empty}>This app has no tools.<//>`}
      <h2>Memory of ${speaker.userId}</h2>
      ${!app.stores.length && html`<${Empty}>This app has no memory stores.<//>`}
      ${app.stores.map((store) => html`<${Store} key=${store.name} ...${{ api, store, speaker }} />`)}
    </section>
  </div>`;
}
