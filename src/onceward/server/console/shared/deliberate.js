// Controls for a decision. A click must act only on what the person has had time to read.

import { html, useLayoutEffect, useRef, useState } from "./ui.js";

const TIME_TO_READ = 600;
const LOOK_EVERY = 100;
const guards = new Set();
let scrolledAt = -Infinity;

/** Call this when the page has scrolled by itself, which can bring another button under the pointer. */
export function noteScroll() {
  scrolledAt = performance.now();
  for (const look of guards) look();
}

/** Return an element's position in the layout. The person's own scrolling does not change the position. */
function placeOf(element) {
  let [left, top] = [0, 0];
  for (let each = element; each; each = each.offsetParent) [left, top] = [left + each.offsetLeft, top + each.offsetTop];
  return `${left},${top}`;
}

/**
 * Guard the element that is given `ref`. `accepts` refuses a pointer's click for a moment after the element appears,
 * moves or is enabled, and always refuses the second click of a double click.
 */
function useClickGuard(isDisabled) {
  const ref = useRef();
  const rest = useRef({});
  const [isReady, setReady] = useState(false);
  const hasRested = () => {
    const place = placeOf(ref.current);
    if (place !== rest.current.place) rest.current = { place, since: performance.now() };
    return performance.now() - Math.max(rest.current.since, scrolledAt) >= TIME_TO_READ;
  };
  const look = () => setReady(!isDisabled && Boolean(ref.current) && hasRested());
  useLayoutEffect(() => {
    rest.current = {};
    if (isDisabled) return;
    const timer = setInterval(look, LOOK_EVERY);
    guards.add(look);
    return () => (clearInterval(timer), guards.delete(look));
  }, [isDisabled]);
  useLayoutEffect(look);
  // `detail` counts the clicks. It is 0 for the keyboard, whose user had to bring the focus here first.
  const accepts = ({ detail }) => !isDisabled && (detail === 0 || (detail === 1 && hasRested()));
  return { ref, isReady, accepts };
}

/**
 * A button that ignores accidental clicks. While it is disabled it keeps the focus, which a native disabled button loses.
 * Key the button, or its parent, by the id of what it decides, so that each decision gets a new button.
 */
export function Deliberate({ onClick, disabled, children, ...attributes }) {
  const { ref, isReady, accepts } = useClickGuard(Boolean(disabled));
  const click = (event) => (accepts(event) ? onClick?.() : event.preventDefault());
  return html`<button type="button" ref=${ref} aria-disabled=${!isReady} data-off=${disabled || undefined} onClick=${click} ...${attributes}>
    ${children}
  </button>`;
}

/** A fieldset whose checkboxes ignore accidental clicks. Key it as you would a `Deliberate` button. */
export function DeliberateFieldset({ disabled, children, ...attributes }) {
  const { ref, isReady, accepts } = useClickGuard(Boolean(disabled));
  const click = (event) => {
    if (!accepts(event)) event.preventDefault();
  };
  return html`<fieldset ref=${ref} aria-disabled=${!isReady} onClick=${click} ...${attributes}>${children}</fieldset>`;
}
