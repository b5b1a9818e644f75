// Send corrections of songs, birds and themes, and undo them.

import {defineActions, postJson, runExclusively, showToast} from "./commands.js";
import {changeParameters, navigateTo} from "./navigation.js";
import {listTargets, rememberPosition} from "./selection.js";

const undoStack = []; // what each action in this tab has added, with the URL of a page that it replaced

/** Return what a button acts on: its whole bird or theme, the whole filter, or the selected songs. */
function findScope(button) {
  const subject = button.closest("[data-subject]")?.dataset;
  if (subject) return {[subject.subject]: subject.name};
  if (button.closest("[data-filter-count]")) return {is_filter: true};
  const songs = listTargets().map(element => element.dataset.song);
  return songs.length ? {songs} : null;
}

function showPage(url) {
  return navigateTo(url, {keepsScroll: true, replacesEntry: true});
}

async function sendEdit(route, edit) {
  const restorePosition = rememberPosition();
  const {message, undo, name} = await postJson(`/actions/${route}${location.search}`, edit);
  const isRenamed = edit.field in edit; // so the page's own bird or theme has another name now
  const url = isRenamed ? changeParameters({[edit.field]: name}) : location.href;
  if (undo) undoStack.push({undo, url: location.href, replacedBy: String(url)});
  await showPage(url);
  restorePosition();
  showToast(message, {canUndo: Boolean(undo)});
}

function sendImmediately(route, button, fields) {
  const scope = findScope(button);
  if (scope) runExclusively(() => sendEdit(route, {...scope, ...fields}));
}

function rejectSongs(button) {
  const {name, filterCount} = button.closest("[data-subject], [data-filter-count]")?.dataset ?? {};
  const songs = name ? `every song of “${name}”, whatever the filter,` : filterCount;
  if (!songs || confirm(`Mark ${songs} as not a bird?`))
    sendImmediately("correct", button, {field: "not-bird"});
}

function askForName(button) {
  const scope = findScope(button);
  if (!scope) return;
  const {field, title, hint, value, route = "correct"} = button.dataset;
  const dialog = document.getElementById("label-dialog");
  const form = dialog.querySelector("form");
  const input = form.elements.value;
  const errorElement = document.getElementById("label-error");
  document.getElementById("label-title").textContent = scope.songs
    ? `${title}: ${scope.songs.length} selected`
    : title;
  errorElement.hidden = true;
  input.setAttribute("list", `${field}-names`);
  input.value = value ?? (route === "enroll" ? listTargets()[0].dataset.theme : "");
  input.oninput = () => {
    const name = input.value.trim();
    const isMerge =
      field in scope &&
      name !== scope[field] &&
      [...input.list.options].some(option => option.value === name);
    document.getElementById("label-hint").textContent = isMerge
      ? `“${scope[field]}” and “${name}” become one ${field}.`
      : hint;
  };
  input.oninput();
  form.onsubmit = event => {
    event.preventDefault();
    const showError = textContent => Object.assign(errorElement, {textContent, hidden: false});
    runExclusively(() => sendEdit(route, {...scope, field, value: input.value}), showError);
  };
  dialog.showModal();
  input.select();
}

async function undoAction({dataset}) {
  const entry = dataset.number ? {undo: {corrections: [Number(dataset.number)]}} : undoStack.at(-1);
  if (!entry) return showToast("Nothing to undo in this tab. More › Corrections has the earlier ones.");
  const {message} = await postJson("/actions/undo", entry.undo);
  if (!dataset.number) undoStack.pop();
  await showPage(entry.replacedBy === location.href ? entry.url : location.href);
  showToast(message);
}

defineActions({
  label: askForName,
  assign: button =>
    sendImmediately("correct", button, {field: button.dataset.field, value: button.dataset.value}),
  confirm: button => sendImmediately("confirm", button, {field: button.dataset.field}),
  reject: rejectSongs,
  undo: button => runExclusively(() => undoAction(button)),
});
