// The chat view: the conversation with the app, and the timeline beside it.

import { newId } from "./api.js";
import { Message, Messages } from "./messages.js";
import { Question } from "./question.js";
import { Timeline } from "./timeline.js";
import { Empty, Loaded, Problem, html, submitting, useEffect, useLoaded, useRef, useState } from "./ui.js";

function Who({ api, who, stamp }) {
  const { data } = useLoaded(() => api.get("v1/sessions", { userId: who.userId }), [who.userId, stamp]);
  const ids = new Set([who.sessionId, ...(data?.items ?? []).map((session) => session.id)]);
  const start = () => who.setSessionId(newId());
  const become = ({ target }) => target.value.trim() && (who.setUserId(target.value.trim()), start());
  return html`<div class="bar">
    <label>User <input value=${who.userId} size="9" maxlength="256" onChange=${become} /></label>
    <label>Session
      <select value=${who.sessionId} onChange=${({ target }) => who.setSessionId(target.value)}>
        ${[...ids].map((id) => html`<option key=${id}>${id}</option>`)}
      </select>
    </label>
    <button onClick=${start}>New</button>
  </div>`;
}

function Composer({ app, call, isBusy }) {
  const [files, setFiles] = useState([]);
  const [box, picker] = [useRef(), useRef()];
  useEffect(() => {
    if (!isBusy && document.activeElement === document.body) box.current.focus({ preventScroll: true });
  }, [isBusy]);
  const send = async () => {
    const message = box.current.value;
    if (isBusy || !message.trim()) return;
    box.current.value = "";
    if (await call("chat", { message }, files)) setFiles([]);
    else box.current.value ||= message;
  };
  const onKeyDown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    send();
  };
  const pick = ({ target }) => {
    setFiles([...files, ...target.files]);
    target.value = "";
  };
  return html`<form class="composer" onSubmit=${submitting(send)}>
    ${files.length > 0 &&
    html`<div class="row files">
      ${files.map(
        (file) => html`<button type="button" aria-label="Remove ${file.name}" onClick=${() => setFiles(files.filter((each) => each !== file))}>
          ${file.name} ×
        </button>`,
      )}
    </div>`}
    <textarea ref=${box} rows="1" maxlength="20000" aria-label="Message" placeholder="Write a message" onKeyDown=${onKeyDown} />
    ${app.takesAttachments &&
    html`<input ref=${picker} type="file" multiple hidden onChange=${pick} />
      <button type="button" onClick=${() => picker.current.click()}>Attach</button>`}
    <button class="primary">Send</button>
  </form>`;
}

function Start({ app, call }) {
  const offered = app.tools.filter((tool) => app.agents.some((agent) => agent.tools.includes(tool.name)));
  const start = (tool) => call("invoke", { tool: tool.name, presentation: app.presentation });
  return html`<div class="start">
    <h2>Talk to ${app.name}</h2>
    <${Empty}>Write a message${offered.length ? ", or start one of its tools." : "."}<//>
    <div class="options">
      ${offered.slice(0, 6).map((tool) => html`<button onClick=${() => start(tool)}>${tool.description.split("\n")[0] || tool.name}</button>`)}
    </div>
  </div>`;
}

export function Chat({ api, app, who, conversation }) {
  const { stored, live, error } = conversation;
  const log = useRef();
  const last = stored.data?.messages.at(-1);
  useEffect(() => {
    log.current.scrollTop = log.current.scrollHeight;
  }, [stored.data?.messages.length, live, error]);
  return html`<div class="split">
    <section class="chat" aria-label="Chat">
      <${Who} api=${api} who=${who} stamp=${Boolean(last)} />
      <div class="messages" ref=${log} role="log" aria-label="Messages" aria-busy=${Boolean(conversation.isBusy)} tabindex="0">
        <${Loaded} from=${stored}>
          ${({ messages, pending, handedOff }) => html`
            ${!messages.length && !live && html`<${Start} app=${app} ...${conversation} />`}
            <${Messages} messages=${messages} />
            ${live?.said && html`<${Message} message=${{ role: "user", content: live.said }} />`}
            ${live?.text && html`<${Message} message=${{ role: "assistant", content: live.text }} />`}
            ${live && !live.text && html`<p class="doing">${live.doing ?? "Working…"}</p>`}
            ${pending && !live?.said && html`<${Question} pending=${pending} app=${app} ...${conversation} />`}
            ${handedOff && html`<${Empty}>This conversation is with staff. They answer it from the inbox.<//>`}`}
        <//>
        ${!(error?.isOfTurn && last?.status === "error" && error.message.endsWith(last.content)) && html`<${Problem} error=${error} />`}
      </div>
      <${Composer} app=${app} ...${conversation} />
    </section>
    <${Timeline} steps=${stored.data?.steps ?? []} logs=${stored.data?.logs ?? []} />
  </div>`;
}
