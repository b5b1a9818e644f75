// Run the function that an element's data-action names, on a click or on the key in its data-key.

const TOAST_DURATION_MS = 8000;
const actions = new Map();
let toastTimer;
let isBusy = false;

export function defineActions(functionsByName) {
  for (const [name, action] of Object.entries(functionsByName)) actions.set(name, action);
}

export function showToast(message, {canUndo = false, isError = false} = {}) {
  const toast = document.getElementById("toast");
  toast.querySelector("span").textContent = message;
  toast.querySelector("button").hidden = !canUndo;
  toast.classList.toggle("fault", isError);
  toast.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.hidden = true), TOAST_DURATION_MS);
}

/** Send JSON, and return the answer. A refusal throws an Error with the server's message. */
export async function postJson(url, body) {
  const options = {method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify(body)};
  const response = await fetch(url, options).catch(() => {
    throw new Error("The server does not answer. Reload to see what was saved.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** Run a change unless one is in progress, since a second key press would act on songs not yet seen. */
export async function runExclusively(change, onError = message => showToast(message, {isError: true})) {
  if (isBusy) return;
  isBusy = true;
  document.body.classList.add("busy");
  try {
    await change();
  } catch (error) {
    onError(error.message);
  } finally {
    isBusy = false;
    document.body.classList.remove("busy");
  }
}

/** Return whether a key is free to be a shortcut, rather than typed or meant for the browser. */
export function isShortcut(event) {
  const isTyping = event.target.matches("input:not([type=checkbox]), select, audio");
  const pressesControl = [" ", "Enter"].includes(event.key) && event.target.matches("button, a");
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  return !(isTyping || pressesControl || hasModifier || document.querySelector("dialog[open]"));
}

document.addEventListener("click", event => {
  const element = event.target.closest("[data-action]");
  if (!element) return;
  event.preventDefault();
  actions.get(element.dataset.action)(element);
});

document.addEventListener("keydown", event => {
  if (!isShortcut(event) || event.repeat) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const element = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (!element) return;
  event.preventDefault();
  element.click();
});

defineActions({
  close: button => button.closest("dialog").close(),
  "show-shortcuts": () => document.getElementById("shortcuts").showModal(),
});
