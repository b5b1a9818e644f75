// Select the songs of a grid, and move among them with the keyboard.

import {defineActions, isShortcut} from "./commands.js";

let anchorIndex = 0; // of the tile that was clicked last

function listTiles() {
  return [...document.querySelectorAll("#songs .tile")];
}

function getCurrentTile() {
  return document.querySelector("#songs .current");
}

/** Return the elements of the songs that a correction applies to: the selected ones, or the current one. */
export function listTargets() {
  const selected = [...document.querySelectorAll("#songs .tile:has(:checked)")];
  return selected.length ? selected : [...document.querySelectorAll("#songs .current, #song")];
}

function updateToolbar() {
  const toolbar = document.getElementById("toolbar");
  if (!toolbar) return;
  const {length} = listTargets();
  toolbar.hidden = !length;
  document.getElementById("selected-count").textContent = length === 1 ? "1 song" : `${length} songs`;
}

function setCurrentTile(tile) {
  getCurrentTile()?.classList.remove("current");
  tile?.classList.add("current");
  if (tile) tile.focus();
  else document.activeElement.blur();
  updateToolbar();
}

function selectTiles(tiles, isSelected) {
  for (const checkbox of tiles.map(tile => tile.querySelector("input")))
    if (checkbox) checkbox.checked = isSelected;
  updateToolbar();
}

function isTileSelected(tile) {
  return tile.matches(":has(:checked)");
}

/** Return a function that, in the refreshed grid, moves on to the song that followed the targets. */
export function rememberPosition() {
  const tiles = listTiles();
  const index = tiles.indexOf(listTargets().at(-1));
  const nextId = tiles[index + 1]?.dataset.song;
  return () => {
    const refreshed = listTiles();
    if (index < 0 || matchMedia("(pointer: coarse)").matches) return;
    setCurrentTile(
      refreshed.find(tile => tile.dataset.song === nextId) ??
        refreshed[Math.min(index, refreshed.length - 1)],
    );
  };
}

document.addEventListener("click", event => {
  const tile = event.target.closest("#songs .tile");
  if (!tile || event.target.closest("a")) return;
  if (event.target.closest("button")) return setCurrentTile(tile);
  const tiles = listTiles();
  const index = tiles.indexOf(tile);
  const range = tiles.slice(Math.min(index, anchorIndex), Math.max(index, anchorIndex) + 1);
  selectTiles(event.shiftKey ? range : [tile], event.shiftKey || !isTileSelected(tile));
  anchorIndex = index;
  setCurrentTile(isTileSelected(tile) ? tile : null);
});

document.addEventListener("focusin", ({target}) => {
  if (target.matches("#songs .tile:not(.current):focus-visible")) setCurrentTile(target);
});

document.addEventListener("keydown", event => {
  const tiles = listTiles();
  if (!tiles.length || !isShortcut(event)) return;
  const current = getCurrentTile();
  const columnCount = tiles.filter(tile => tile.offsetTop === tiles[0].offsetTop).length;
  const key = event.key.toLowerCase();
  const step = {arrowleft: -1, k: -1, arrowright: 1, j: 1, arrowup: -columnCount, arrowdown: columnCount}[key];
  if (step) setCurrentTile(current ? (tiles[tiles.indexOf(current) + step] ?? current) : tiles[0]);
  else if (current && key === "x") selectTiles([current], !isTileSelected(current));
  else if (current && key === " ") current.querySelector(".play")?.click();
  else if (current && key === "enter") current.querySelector("a").click();
  else return;
  event.preventDefault();
});

defineActions({
  "select-all": () => selectTiles(listTiles(), !listTiles().every(isTileSelected)),
  "select-none": () => {
    selectTiles(listTiles(), false);
    setCurrentTile(null);
  },
});
