// The state of one session: its stored history, and the turn that is running.

import { useAction, useLoaded, useState } from "./ui.js";

export function useConversation(api, sessionId, userId) {
  const path = `v1/sessions/${sessionId}`;
  const [live, setLive] = useState();
  const [isHandedOff, setHandedOff] = useState(false);
  const action = useAction();
  const stored = useLoaded(
    async () => {
      const [conversation, timeline] = await Promise.all([api.get(path, { userId }), wholeTimeline(api, path)]);
      setHandedOff(conversation.handedOff);
      return { ...conversation, ...timeline, sessionId, messages: withInvocations(conversation.messages, timeline.steps) };
    },
    [path, userId],
    isHandedOff && 2000,
  );

  async function upload(files) {
    const form = new FormData();
    for (const file of files) form.append("files", file);
    const kept = await api.call("POST", `${path}/attachments?${new URLSearchParams({ userId })}`, form);
    return kept.map((each) => each.id);
  }

  /** Make a conversation call. Resolves to false if no result arrived or the input was refused. */
  async function call(name, body, files = []) {
    let result;
    await action.run(async () => {
      let turn = { said: body.message, text: "" };
      setLive(turn);
      try {
        if (files.length) body = { ...body, attachments: await upload(files) };
        for await (const event of api.events(`${path}/${name}`, { ...body, userId })) {
          result = event.result;
          setLive((turn = heard(turn, event)));
        }
      } finally {
        await stored.reload();
        setLive();
      }
      if (!result) throw new Error("The connection broke. Anything that had started runs to its end.");
      if (result.error) throw Object.assign(new Error(result.error.message), { isOfTurn: true });
    });
    return Boolean(result && !result.error?.code.startsWith("INPUT_"));
  }

  const data = stored.data?.sessionId === sessionId ? stored.data : undefined;
  return { stored: { ...stored, data }, live, call, isBusy: action.isBusy, error: action.error };
}

function heard(turn, event) {
  if (event.type === "text") return { ...turn, text: turn.text + event.text, doing: null };
  if (event.type === "filler") return { ...turn, doing: event.text };
  if (event.type === "tool_started") return { ...turn, text: "", doing: `Running ${event.tool}…` };
  if (event.type === "thought") return { ...turn, doing: event.tool ? `Asking ${event.tool}…` : "Planning…" };
  return turn;
}

/** Add the user's form submissions to the messages. They are not stored as messages, but read best that way. */
function withInvocations(messages, steps) {
  const given = steps.filter((step) => step.type === "invoke").map(({ text, at }) => ({ role: "user", content: text, at }));
  return [...given, ...messages].sort((a, b) => new Date(a.at) - new Date(b.at));
}

async function wholeTimeline(api, path) {
  const steps = [];
  let page = {};
  do {
    page = await api.get(`${path}/events`, { cursor: page.next });
    steps.push(...page.items);
  } while (page.next);
  return { steps, logs: page.logs };
}
