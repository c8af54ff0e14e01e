// Who is working on an item of the inbox.

import { Deliberate } from "../shared/deliberate.js";
import { html, useAction } from "../shared/ui.js";
import { Problem } from "./parts.js";

/** Give an item to `owner`, or to nobody. The server refuses if its owner is no longer the one that was shown. */
export const assign = (api, item, owner) => api.call("POST", `v1/inbox/${item.key}/owner`, { owner, shown: item.owner });

export function Owner({ api, item, staff, canTake }) {
  const taking = useAction();
  const isMine = item.owner === staff.name;
  const change = () => taking.run(() => assign(api, item, isMine ? null : staff.name));
  return html`<div class="row owner">
      <span class="about">${isMine ? "You have this." : item.owner ? `${item.owner} has this.` : "Nobody has taken this."}</span>
      ${canTake && html`<${Deliberate} key=${item.owner} onClick=${change}>${isMine ? "Leave to others" : item.owner ? "Take over" : "Take"}<//>`}
    </div>
    <${Problem} error=${taking.error} />`;
}
