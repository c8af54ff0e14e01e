// A copy of the inbox, which the staff stream keeps current.

import { follow } from "../shared/stream.js";
import { useEffect, useMemo, useRedraw } from "../shared/ui.js";

export const KINDS = {
  review: "Review",
  unknown: "Unknown outcome",
  partial: "Partly done",
  conflict: "Conflict",
  unmatched: "Unmatched report",
  overdue: "Overdue",
  hand_off: "Hand-off",
};

export const idOf = ({ kind, id }) => `${kind}/${id}`;

/** Return the item for an action that waits for staff. The stream sends only the oldest of each kind, and may lack it. */
export function asItem(effect) {
  const kind = { awaiting_review: "review", partial: "partial", unknown: !effect.steps.length && "unknown" }[effect.state];
  return kind ? { kind, id: effect.id, effect } : undefined;
}

class InboxCopy {
  items = new Map();
  isLoaded = false;
  isLive = false;
  error = null;
  /** The true number of each kind that has more items than the stream sends. */
  #totals = {};
  /** What a new connection has sent so far. It replaces the copy once it is whole. */
  #arriving = null;

  get oldestFirst() {
    return [...this.items.values()].sort((a, b) => new Date(a.since) - new Date(b.since));
  }

  /** How many items of each kind wait. */
  get counts() {
    const counts = {};
    for (const { kind } of this.items.values()) counts[kind] = (counts[kind] ?? 0) + 1;
    return { ...counts, ...this.#totals };
  }

  get total() {
    return Object.values(this.counts).reduce((sum, count) => sum + count, 0);
  }

  apply(event) {
    const items = this.#arriving ?? this.items;
    if (event.type === "opened") [this.#arriving, this.#totals] = [new Map(), {}];
    else if (event.type === "item") items.set(idOf(event.item), event.item);
    else if (event.type === "removed") items.delete(idOf(event));
    else if (event.type === "totals") this.#totals = event.totals;
    else if (event.type === "ready") {
      Object.assign(this, { items, isLoaded: true, isLive: true, error: null });
      this.#arriving = null;
    } else if (event.type === "closed" || event.type === "lost") Object.assign(this, { isLive: false, error: event.error ?? this.error });
  }
}

/** Return the inbox. It stays empty until there is an `api`. */
export function useInbox(api) {
  const redraw = useRedraw();
  const inbox = useMemo(() => new InboxCopy(), [api]);
  const hear = (events) => {
    for (const event of events) inbox.apply(event);
    redraw();
  };
  useEffect(() => api && follow(api, () => "v1/stream", hear), [inbox]);
  return inbox;
}
