// Where a message is written. A draft is kept until the server has taken it, and then only what was sent is removed.

import { newId } from "../shared/api.js";
import { inTab } from "../shared/storage.js";
import { html, submitting, useAction, useRedraw, useRef } from "../shared/ui.js";
import { useWords } from "../shared/words.js";

/** Each draft's files, by the draft's name. They cannot be stored, so they last as long as the page. */
const filesOf = new Map();

/** Return why a message cannot be sent, or nothing. */
function objection(words, text, files, { maxMessageLength, maxFiles, maxFileBytes }) {
  const { length } = [...text];
  const large = files.find((file) => file.size > maxFileBytes);
  if (length > maxMessageLength) return words.say("tooLong", { length: words.number(length), limit: words.number(maxMessageLength) });
  if (files.length > maxFiles) return words.say("tooManyFiles", { limit: maxFiles });
  return large && words.say("fileTooLarge", { name: large.name, limit: words.number(maxFileBytes / 2 ** 20) });
}

/** `name` says whose draft this is, and in which conversation. `onSend` takes the text, the files and a request id. */
export function Composer({ name, limits, label, placeholder, action, onSend, children }) {
  const words = useWords();
  const [redraw, sending, picker] = [useRedraw(), useAction(), useRef()];
  const draft = () => ({ text: "", ...inTab.get(`draft ${name}`), files: filesOf.get(name) ?? [] });
  const change = (changes) => {
    const { files, ...rest } = { ...draft(), ...changes };
    inTab.set(`draft ${name}`, rest.text ? rest : null);
    filesOf.set(name, files);
    redraw();
  };
  const { text, files } = draft();
  const problem = objection(words, text, files, limits);

  async function send() {
    const { text, files, tried } = draft();
    if (objection(words, text, files, limits) || !(text.trim() || files.length)) return;
    if (!text.trim()) throw new Error(words.say("needsText"));
    // If the last try's answer was lost, the same message goes under the same id, so that it arrives once.
    const content = [text, ...files.map((file) => file.name)].join("\n");
    const requestId = tried?.content === content ? tried.requestId : newId();
    change({ tried: { content, requestId } });
    await onSend(text, files, requestId);
    const now = draft();
    change({ text: now.text.startsWith(text) ? now.text.slice(text.length) : now.text, files: now.files.filter((file) => !files.includes(file)), tried: null });
  }

  const onKeyDown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    sending.run(send);
  };
  const pick = ({ target }) => {
    change({ files: [...draft().files, ...target.files] });
    target.value = "";
  };
  const remove = (file) => change({ files: files.filter((each) => each !== file) });
  return html`<form class="composer" aria-busy=${Boolean(sending.isBusy)} onSubmit=${submitting(() => sending.run(send))}>
    ${(problem || sending.error) && html`<p class="problem" role="alert">${problem || words.error(sending.error)}</p>`}
    <div class="row files">
      ${files.map((file) => html`<button type="button" aria-label=${words.say("remove", { name: file.name })} onClick=${() => remove(file)}>${file.name} ×</button>`)}
    </div>
    <textarea rows="1" dir="auto" value=${text} aria-label=${label} placeholder=${placeholder} onKeyDown=${onKeyDown}
      onInput=${({ target }) => change({ text: target.value })} />
    ${children}
    ${limits.maxFiles > 0 &&
    html`<input ref=${picker} type="file" multiple hidden onChange=${pick} />
      <button type="button" class="quiet" onClick=${() => picker.current.click()}>${words.say("attach")}</button>`}
    <button class="primary">${action}</button>
  </form>`;
}
