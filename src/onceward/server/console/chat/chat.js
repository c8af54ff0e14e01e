// The customer's chat, which both the widget and the console draw.

import { Deliberate } from "../shared/deliberate.js";
import { html, useAction, useLayoutEffect, useRef, useState } from "../shared/ui.js";
import { Badge, inBrief } from "../shared/values.js";
import { useWords } from "../shared/words.js";
import { stateKey } from "./action.js";
import { Composer } from "./composer.js";
import { Connection, Transcript } from "./transcript.js";

/** Moves the focus to each new question, and back to the message box afterwards, but never takes it from the page around. */
function useFocusFollowsQuestion(question) {
  const root = useRef();
  const wasInside = useRef(false);
  const focused = () => root.current.getRootNode().activeElement;
  if (root.current && document.activeElement !== document.body) wasInside.current = root.current.contains(focused());
  useLayoutEffect(() => {
    const [box, card] = [root.current.querySelector(".composer textarea"), root.current.querySelector(".question")];
    const isLost = document.activeElement === document.body;
    if (!wasInside.current || !(isLost || root.current.contains(focused())) || (focused() === box && box.value)) return;
    // The card takes the focus, and not its first button, so that a stray Enter approves nothing.
    if (card && (question.kind !== "input" || focused() !== box)) card.focus({ preventScroll: true });
    else if (isLost && !matchMedia("(pointer: coarse)").matches) box.focus({ preventScroll: true });
  }, [question?.id]);
  return root;
}

/** Tells of an action that has moved with nobody asking, if its card is further up. */
function News({ session, root }) {
  const words = useWords();
  const [seen, setSeen] = useState();
  const { action, isUnasked } = session.news ?? {};
  const card = action && root.current?.querySelector(`[data-action="${action.id}"]`);
  const isOutOfSight = card && card.getBoundingClientRect().top < card.parentElement.getBoundingClientRect().top;
  const show = () => {
    setSeen(session.news);
    card.scrollIntoView({ block: "nearest" });
    card.focus();
  };
  return html`<div class="news" role="status">
    ${isUnasked && isOutOfSight && seen !== session.news &&
    html`<p>
      <span><b>${words.title(action.effect.tool, action.effect.title)}</b> ${inBrief(action.effect.preview)}</span>
      <${Badge} of=${stateKey(action)}>${words.say(stateKey(action))}<//>
      <button class="quiet" onClick=${show}>${words.say("show")}</button>
    </p>`}
  </div>`;
}

/** Key it by its session. `limits` are those of `GET /v1/about`, and the children are shown while the conversation is empty. */
export function Chat({ session, limits, children }) {
  const words = useWords();
  const stopping = useAction();
  const root = useFocusFollowsQuestion(session.conversation.question);
  const send = async (...message) => {
    await session.say(...message);
    const log = root.current?.querySelector(".messages");
    if (log) log.scrollTop = log.scrollHeight;
  };
  return html`<div class="chat" ref=${root}>
    <div class="stage">
      <${Transcript} session=${session} onReword=${() => root.current.querySelector(".composer textarea").focus()}>${children}<//>
      <${Connection} error=${session.error} />
      <${News} session=${session} root=${root} />
    </div>
    <${Composer} name="${session.api.base} ${session.userId} ${session.id}" limits=${limits} label=${words.say("message")}
      placeholder=${words.say("placeholder")} action=${words.say("send")} onSend=${send}>
      ${session.isBusy && html`<${Deliberate} disabled=${stopping.isBusy} onClick=${() => stopping.run(() => session.stop())}>${words.say("stop")}<//>`}
    <//>
  </div>`;
}
