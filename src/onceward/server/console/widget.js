// Defines <onceward-chat>. This works as a module, and as a classic script, which has a `currentScript`.
{
  const path = "./console/v-VERSION/chat/element.js";
  import(document.currentScript ? new URL(path, document.currentScript.src) : path);
}
