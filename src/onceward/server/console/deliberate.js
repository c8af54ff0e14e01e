// A button for a decision. A click must act only on what the person has had time to read.

import { html, useEffect, useRef, useState } from "./ui.js";

const TIME_TO_READ = 600;
const LOOK_EVERY = 100;

/** Where an element is in the layout. Scrolling, which the person does, leaves this as it is. */
function placeOf(element) {
  let [left, top] = [0, 0];
  for (let each = element; each; each = each.offsetParent) [left, top] = [left + each.offsetLeft, top + each.offsetTop];
  return `${left},${top}`;
}

/**
 * It ignores the pointer for a moment after it appears or moves, and always ignores the second click of a double click.
 * Give it, or what holds it, the key of the thing that it decides, so that another thing gets another button.
 */
export function Deliberate({ onClick, children, ...attributes }) {
  const button = useRef();
  const rest = useRef({});
  const [isReady, setReady] = useState(false);
  const hasRested = () => {
    const place = placeOf(button.current);
    if (place !== rest.current.place) rest.current = { place, since: performance.now() };
    return performance.now() - rest.current.since >= TIME_TO_READ;
  };
  useEffect(() => {
    const look = () => setReady(Boolean(button.current) && hasRested());
    const timer = setInterval(look, LOOK_EVERY);
    look();
    return () => clearInterval(timer);
  }, []);
  // `detail` counts the clicks. The keyboard gives 0, and had to bring the focus here first.
  const click = ({ detail }) => (detail === 0 || (detail === 1 && hasRested())) && onClick();
  return html`<button type="button" ref=${button} aria-disabled=${!isReady} onClick=${click} ...${attributes}>${children}</button>`;
}
