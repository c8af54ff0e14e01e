// Preact, and the hooks that the chat and the console share.

import { useEffect, useLayoutEffect, useRef, useState } from "../vendor/hooks.js";
import htm from "../vendor/htm.js";
import { h } from "../vendor/preact.js";

export { useContext, useEffect, useLayoutEffect, useMemo, useRef, useState } from "../vendor/hooks.js";
export { createContext, h, render } from "../vendor/preact.js";
export const html = htm.bind(h);

/** Return a function that draws the component again. */
export function useRedraw() {
  const [, set] = useState();
  return () => set({});
}

/** Call `load` on mount, when `keys` change, and on `reload`. It is repeated every `every` milliseconds, or soon after an error. */
export function useLoaded(load, keys, every) {
  const [state, setState] = useState({});
  const latest = useRef(0);
  const reload = async () => {
    const mine = ++latest.current;
    const next = await load().then((data) => ({ data, error: null }), (error) => ({ error }));
    if (mine === latest.current) setState((before) => ({ ...before, ...next }));
  };
  useEffect(() => void reload(), keys);
  useEffect(() => {
    const wait = state.error?.isUnreachable || state.error?.status >= 429 ? 2000 : every;
    const timer = wait && setInterval(() => document.hidden || reload(), wait);
    return () => clearInterval(timer);
  }, [...keys, every, state]);
  return { ...state, reload };
}

/** Run one action at a time, so that a second click does nothing. */
export function useAction() {
  const [state, setState] = useState({});
  const isRunning = useRef(false);
  const run = async (work) => {
    if (isRunning.current) return;
    isRunning.current = true;
    setState({ isBusy: true });
    setState(await (async () => work())().then(() => ({}), (error) => ({ error })));
    isRunning.current = false;
  };
  return { ...state, run };
}

/** Keep an element scrolled to its end as it grows, unless the person has scrolled up. `onMove` hears of each such move. */
export function useFollowsEnd(onMove) {
  const ref = useRef();
  useLayoutEffect(() => {
    const box = ref.current;
    let end = 0;
    const follow = () => {
      const [before, newEnd] = [box.scrollTop, box.scrollHeight - box.clientHeight];
      if (before >= Math.min(end, newEnd) - 24) box.scrollTop = newEnd;
      if (box.scrollTop !== before) onMove?.();
      end = newEnd;
    };
    const observers = [new ResizeObserver(follow), new MutationObserver(follow)];
    observers[0].observe(box);
    observers[1].observe(box, { childList: true, subtree: true, characterData: true });
    return () => observers.forEach((each) => each.disconnect());
  }, []);
  return ref;
}

export const submitting = (handle) => (event) => {
  event.preventDefault();
  handle(new FormData(event.target), event.target);
};
