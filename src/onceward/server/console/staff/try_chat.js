// Where a developer talks to the app as any user, with the timeline beside it. It needs the server's key.

import { Chat } from "../chat/chat.js";
import { useSession } from "../chat/session.js";
import { newId } from "../shared/api.js";
import { inBrowser } from "../shared/storage.js";
import { html, useAction, useLayoutEffect, useRef, useState } from "../shared/ui.js";
import { useWords } from "../shared/words.js";
import { Empty, Field, Problem } from "./parts.js";
import { Timeline, useTimeline } from "./timeline.js";

/** Return the user whom the developer speaks as, and that user's session. Each user has their own. */
export function useSpeaker(base) {
  const remembered = (userId, sessionId = inBrowser.get(`session ${base} ${userId}`) ?? newId()) => {
    inBrowser.set(`user ${base}`, userId);
    inBrowser.set(`session ${base} ${userId}`, sessionId);
    return { userId, sessionId };
  };
  const [speaker, setSpeaker] = useState(() => remembered(inBrowser.get(`user ${base}`) ?? "console"));
  return { ...speaker, become: (userId) => setSpeaker(remembered(userId)), startAfresh: () => setSpeaker(remembered(speaker.userId, newId())) };
}

function Start({ app, session }) {
  const [words, starting] = [useWords(), useAction()];
  const offered = app.tools.filter((tool) => app.agents.some((agent) => agent.tools.includes(tool.name)));
  return html`<div class="start">
    <h2>Talk to ${app.name}</h2>
    <${Empty}>Write a message${offered.length ? ", or start one of its tools." : "."}<//>
    <div class="options">
      ${offered.slice(0, 6).map((tool) => html`<button onClick=${() => starting.run(() => session.invoke(tool.name))}>${words.title(tool.name)}</button>`)}
    </div>
    <${Problem} error=${starting.error} />
  </div>`;
}

export function TryChat({ api, app, speaker, home }) {
  const { userId, sessionId } = speaker;
  // The server does the same for a user's token: a form's result is shown as it is, unless the app withholds results.
  const session = useSession(api, sessionId, { userId, invokeWith: app.presentation === "ai" && { presentation: "ai" } });
  const root = useRef();
  useLayoutEffect(() => void (document.activeElement === document.body && root.current.querySelector("textarea").focus()), []);
  return html`<div class="split" ref=${root}>
    <section class="chat" aria-label="Chat">
      <header class="bar">
        <${Field} label="User" defaultValue=${userId} onChange=${({ target }) => target.value.trim() && speaker.become(target.value.trim())} />
        <button onClick=${speaker.startAfresh}>New conversation</button>
      </header>
      <${Chat} key=${sessionId} session=${session} limits=${app}><${Start} ...${{ app, session }} /><//>
    </section>
    <${TimelineOf} key=${sessionId} ...${{ session, home }} />
  </div>`;
}

const TimelineOf = ({ session, home }) => html`<${Timeline} timeline=${useTimeline(session)} home=${home} />`;
