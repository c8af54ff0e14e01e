// The views of one app or one ledger, whether it is served alone or in a platform's environment.

import { inBrowser } from "../shared/storage.js";
import { html, useLoaded, useMemo, useState } from "../shared/ui.js";
import { Words, WordsContext } from "../shared/words.js";
import { Actions } from "./actions.js";
import { AppView } from "./app.js";
import { Conversations } from "./conversations.js";
import { Frame } from "./frame.js";
import { Inbox } from "./inbox.js";
import { useInbox } from "./inbox_stream.js";
import { Logs } from "./logs.js";
import { Overview } from "./overview.js";
import { Loaded } from "./parts.js";
import { TryChat, useSpeaker } from "./try_chat.js";

const VIEWS = { overview: Overview, inbox: Inbox, conversations: Conversations, actions: Actions, chat: TryChat, app: AppView };
const ROLES = ["viewer", "support", "reviewer", "admin", "service"];

/** Return who is acting: a member of staff under their key's name, or whoever holds the server's key under a name that they type. */
function useStaff(me) {
  const [typed, setTyped] = useState(() => inBrowser.get("staff name") ?? "staff");
  const has = (role) => ROLES.indexOf(me?.kind) >= ROLES.indexOf(role);
  const rename = (name) => (inBrowser.set("staff name", name), setTyped(name));
  return { name: me?.name ?? (typed.trim() || "staff"), typed, rename: me?.name ? null : rename, userId: me?.userId, canReply: has("support"), canDecide: has("reviewer") };
}

function tabsFor(me, ledger, isHosted) {
  const isService = !me?.name;
  if (ledger) return ["Inbox", "Actions", "Overview"];
  const forStaff = ["Inbox", "Conversations", "Actions", "Overview"];
  return isService ? ["Chat", ...forStaff, "App", ...(isHosted ? ["Logs"] : [])] : forStaff;
}

export function Served({ api, home, parts, query, crumbs, account, ledger }) {
  const loaded = useLoaded(async () => {
    const [me, app, about, tools] = await Promise.all(["v1/me", ...(ledger ? [] : ["v1/app", "v1/about", "v1/tools"])].map((path) => api.get(path)));
    return { me, app: app && { ...app, ...about, tools } };
  }, [api]);
  const { me, app } = loaded.data ?? {};
  const [inbox, staff, speaker] = [useInbox(me && api), useStaff(me), useSpeaker(api.base)];
  const words = useMemo(() => new Words({}, undefined, app?.tools), [app]);
  const names = tabsFor(me, ledger, Boolean(api.base));
  const view = (names.find((name) => name.toLowerCase() === parts[0]) ?? names[0]).toLowerCase();
  const tabs = me || loaded.error ? names.map((name) => [name, home + name.toLowerCase(), name === "Inbox" && inbox.total]) : [];
  const shared = { api, home, app, inbox, staff, speaker, query, parts: parts[0] === view ? parts.slice(1) : [] };
  return html`<${WordsContext.Provider} value=${words}>
    <${Frame} crumbs=${crumbs ?? (me ? [[ledger ?? app.name]] : [])} current=${view} ...${{ tabs, account, me }}>
      ${view === "logs" ? html`<${Logs} api=${api} />` : html`<${Loaded} from=${loaded}>${() => html`<${VIEWS[view]} ...${shared} />`}<//>`}
    <//>
  <//>`;
}
